"""Which endings of a target the flight recorder saves."""

import errno
import os

import pytest

from stillframe import Profile
from stillframe.sampler.sinks.store.names import names_in
from tests.harness import interpreter, stored, unique, wait_until

PIDFD_OPEN, IOCTL = 434, {"x86_64": 16, "aarch64": 29}[os.uname().machine]


def kinds(running):
    """Each file's kind, and the ending that it tells of."""
    flights = running.store / "flight"
    return {each.kind: Profile.load(flights / str(each)).facts.endings for each in names_in(flights)}


@pytest.fixture
def watched(agent, start):
    """A master that forks a worker for each line, and an agent that has attached to it."""

    def watched(*arguments, prefix=()):
        master = start(interpreter("3.12"), "mortal.py", mark := unique(), *arguments)
        running = agent("--match", mark, "--period", "1h", "--rate", 500, "--budget", "100%", prefix=prefix)
        running.says(f"attached to process {master.pid}")
        return master, running

    return watched


def ask_for_endings(master):
    """Returns the kinds that they should leave."""
    for routine in (
        "os._exit(0)",
        "die('SIGTERM')",
        "die('SIGHUP')",
        "sys.exit(143)",
        "os.execlp('sleep', 'sleep', '0.1')",
    ):
        master.ask(f"work(), {routine}")
    crashes = {"SIGSEGV": "ctypes.string_at(0)", "SIGKILL": "die('SIGKILL')", "status 1": "1 / 0"}
    return {f"cpu-exit-{master.ask(f'work(), {line}')}": (cause,) for cause, line in crashes.items()}


@pytest.mark.skipif(tuple(map(int, os.uname().release.split(".")[:2])) < (6, 15), reason="pidfds keep no status")
def test_brief_workers_that_crash_are_saved_with_the_cause_and_routine_exits_are_not(watched):
    master, running = watched("ignoring")
    wanted = ask_for_endings(master)
    master.ask("os.execlp('sh', 'sh', '-c', 'sleep 0.6; exit 1')")
    running.stop()
    assert kinds(running) == wanted
    assert all(each.count("work") and len(each.time_by("pid")) == 1 for each in stored(running.store / "flight"))


@pytest.mark.parametrize(("call", "error"), [(PIDFD_OPEN, errno.ENOSYS), (IOCTL, errno.ENOTTY)])
def test_on_an_older_kernel_a_zombie_tells_its_status(watched, without_call, call, error):
    master, running = watched("zombies", prefix=without_call(call, error))
    wanted = ask_for_endings(master)
    running.stop()
    assert kinds(running) == wanted


def test_a_worker_that_outlives_its_main_thread_has_not_ended_and_its_crash_is_not_taken_for_routine(watched):
    master, running = watched("ignoring")
    worker = master.ask("without_main_thread(lambda: (work(0.4), os.abort()))")
    running.stop()
    (saved,) = stored(running.store / "flight", f"*-exit-{worker}_*")
    assert saved.time_by("pid", "work")[str(worker)] > 0.2e9


def test_unknown_endings_are_marked_and_few_are_kept_and_they_leave_room_for_a_crash(watched, without_call, tmp_path):
    (flights := tmp_path / "store" / "flight").mkdir(parents=True)
    earlier, link, stranger = (
        flights / f"20991231T000000.000Z_0ms_cpu-unknown-exit-{number}_00000000-1.v1.pb.gz{ending}"
        for number, ending in enumerate(["", "", ".bak"])
    )
    earlier.touch(), stranger.touch(), link.symlink_to(stranger)
    master, running = watched("ignoring", prefix=without_call(PIDFD_OPEN, errno.ENOSYS))
    workers = [master.ask("work(0.06)") for _ in range(14)]
    wait_until(lambda: running.log.count("unknown-exit") >= 10)
    master.kill()  # we do not reap it, so it is a zombie
    running.says(f"_cpu-exit-{master.pid}_")
    running.stop()
    ours = {each.kind for each in names_in(flights) if int(each.kind.rpartition("-")[2]) in workers}
    assert len(ours) == 4 and all("-unknown-exit-" in kind for kind in ours)
    assert earlier.exists() and link.is_symlink() and stranger.exists()

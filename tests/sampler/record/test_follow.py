"""A recording follows the right processes, as they start, exec and end."""

import json

import psutil
import pytest

from tests.harness import (
    STILLFRAME,
    TARGETS,
    Recorded,
    everyday,
    finished,
    helper_of,
    interpreter,
    let_work,
    record,
    require_root,
    start_recording,
    status_of,
    stillframe,
    tool,
    wait_until,
)


@pytest.mark.parametrize("how", ["exec", "exec-from-thread", "exec-after-main-thread"])
@pytest.mark.parametrize(("before", "after"), [("3.9", "3.14"), everyday("debian", "debian", when=False)])
def test_both_halves_of_an_exec_are_recorded(start, spawn, path, how, before, after):
    target = start(interpreter(before), "lifecycle.py")
    recording = start_recording(spawn, path, "--pid", target.pid, "--rate", 2000)
    let_work(target.pid, 0.1)
    target.communicate(f"{how} {interpreter(after)}\n")
    profile = finished(recording, path)
    assert target.returncode == 7 and profile.count("first") and profile.count("second")


def test_a_process_that_outlives_its_main_thread_is_sampled_to_its_end(start, spawn, path):
    target = start(interpreter("3.12"), "lifecycle.py")
    recording = start_recording(spawn, path, "--pid", target.pid)
    print("end-main-thread", file=target.stdin, flush=True)
    wait_until(lambda: status_of(target.pid)["State"][0] == "Z")
    let_work(target.pid, 0.5)
    for engine in "c", "python":
        assert "last (" in stillframe("dump", "--pid", target.pid, "--engine", engine).stdout
    assert "ok       version       Python 3.12" in stillframe("doctor", "--pid", target.pid).stdout
    assert record("--pid", target.pid, cpu=0.25).count("last")
    target.kill()
    assert finished(recording, path).sum("cpu", "last") > 6e8


STOPPED = """
    until kill -STOP $helper; sleep 0.05; grep -q "TracerPid:.0" /proc/$target/status
    do kill -CONT $helper; sleep 0.02; done
"""


HELD_AT = """
    strace -qq -p $helper -o calls -e trace={0} -e inject={0}:delay_enter=60s & holder=$!
    while grep -q "TracerPid:.0" /proc/$helper/status; do sleep 0.02; done
    kill -CONT $helper
    until grep -q {0} calls; do sleep 0.02; done
"""


@pytest.mark.parametrize(
    "flags, suspension",
    [
        pytest.param("", STOPPED, id="anywhere"),
        pytest.param("--nonblocking", HELD_AT.format("process_vm_readv"), id="before-a-read"),
    ],
)
def test_a_reused_pid_is_not_mistaken_for_the_target(spawn, path, flags, suspension):
    """In a PID namespace of its own, where the next PID can be chosen, and both processes look alike."""
    require_root()
    tool("strace")
    script = f"""
        mkfifo ready
        setarch -R {interpreter("debian")} {TARGETS}/busy.py >ready & target=$!
        read _ <ready
        "$@" --pid $target & profiler=$!
        until helper=$(pgrep -P $profiler) && [ $(awk '/^voluntary/ {{print $2}}' /proc/$helper/status) -gt 200 ]
        do sleep 0.1; done
        kill -STOP $profiler
        {suspension}
        kill -KILL $target; wait $target
        echo $((target - 1)) >/proc/sys/kernel/ns_last_pid
        setarch -R {interpreter("debian")} {TARGETS}/hostile.py calls >/dev/null &
        [ $! = $target ] || exit 99
        sleep 0.3; [ -z "$holder" ] || kill -KILL $holder; kill -CONT $profiler $helper
        wait $profiler
    """
    command = [*STILLFRAME, "record", "-o", path, *flags.split()]
    namespace = tool("unshare"), "--pid", "--fork", "--mount-proc"
    assert spawn(*namespace, "sh", "-c", script, "sh", *command, cwd=path.parent).wait(200) == 0
    profile = Recorded(path)
    assert profile.count("spin") > 0 and profile.count("drive") == 0


@pytest.mark.parametrize("name", ["3.9", "3.11", "3.15"])
def test_subprocesses_are_followed_whenever_and_however_they_start(start, spawn, path, name):
    parent = start(interpreter(name), "workers.py")
    recording = start_recording(spawn, path, "--pid", parent.pid)
    let_work(parent.pid, 0.25)
    pids = parent.ask()
    profile = finished(recording, path)
    for function, pid in pids.items():
        assert profile.time_by("pid", function).keys() == {str(pid)}
        assert profile.count(function)
    assert all("still run" in line for line in profile.stderr.splitlines() if "warning:" in line)


def test_a_command_that_is_a_launcher_has_its_python_followed(path):
    script = f"{interpreter('3.12')} {TARGETS}/lifecycle.py second; exit 5"
    stillframe("record", "-o", path, "--", "sh", "-c", script, status=5)
    assert Recorded(path).count("second")


POOL = """import multiprocessing, sys
def crunch(_):
    while True: pass
if __name__ == "__main__":
    with multiprocessing.get_context(sys.argv[1]).Pool(2) as pool:
        jobs = pool.map_async(crunch, "ab", 1)
        print(0, flush=True)
        jobs.get()"""


@pytest.mark.parametrize("method", ["fork", "forkserver"])
def test_a_pools_workers_are_recorded_dumped_and_seen_by_doctor(spawn, tmp_path, method):
    (script := tmp_path / "pool.py").write_text(POOL)
    (master := spawn(interpreter("3.12"), script, method)).hear()

    def crunching():
        processes = json.loads(stillframe("dump", "--pid", master.pid, "--subprocesses", "--json").stdout)["processes"]
        assert processes[0]["pid"] == master.pid
        found = {each["pid"] for each in processes if "crunch" in str(each["threads"])}
        return len(found) == 2 and found

    workers = wait_until(crunching)
    profile = record("--pid", master.pid, "-r", 500, cpu=0.6)
    assert profile.time_by("pid", "crunch").keys() == set(map(str, workers))
    assert all("pid" in each.labels for each in profile.samples)
    assert f"{len(master.descendants())} with Python" in stillframe("doctor", "--pid", master.pid).stdout
    assert not record("--pid", master.pid, "--no-subprocesses", "-d", 0.2).within("crunch")


LEAVES_A_CHILD = """import os, sys, time
def outlive(parent):
    while os.getppid() == parent: time.sleep(0.01)
    sys.stdin.readline()
    end = time.process_time() + 0.3
    while time.process_time() < end: pass
parent = os.getpid()
if not os.fork():
    outlive(parent)
    os._exit(0)
print(0, flush=True)
sys.stdin.readline()"""


@pytest.mark.parametrize("flags", [[], ["--subprocesses"]])
def test_a_recording_outlasts_its_command_only_on_request(spawn, tmp_path, flags):
    path = tmp_path / "p.pb.gz"
    recording = start_recording(spawn, path, *flags, "--", interpreter("3.12"), "-c", LEAVES_A_CHILD)
    recording.hear()
    assert recording.stderr.readline().startswith("attached")  # to the child
    (command,) = helper_of(recording).children()
    print(file=recording.stdin, flush=True)
    wait_until(lambda: not psutil.pid_exists(command.pid))
    if not flags:
        recording.wait()
    recording.stdin.close()
    profile = finished(recording, path)
    assert (profile.sum("cpu", "outlive") > 2e8, "still run" in profile.stderr) == (bool(flags), not flags)


def test_with_subprocesses_a_daemon_is_found_whose_parents_end_at_once():
    script = f"({interpreter('3.12')} {TARGETS}/lifecycle.py second &)"
    assert record("--subprocesses", "--", "sh", "-c", script).count("second")

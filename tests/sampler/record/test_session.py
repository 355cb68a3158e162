"""Never lose the profile, and follow the right processes."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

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
    thread_states,
    tool,
    wait_until,
)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "p.pb.gz"


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_ends_the_recording_and_keeps_it(target, spawn, path, number):
    recording = start_recording(spawn, path, "--pid", target.pid)
    let_work(target.pid, 0.25)
    os.killpg(recording.pid, number)
    os.killpg(recording.pid, number)  # an impatient second one
    assert finished(recording, path).count("spin")


def test_a_terminal_that_went_away_does_not_cost_the_profile(start, spawn, path):
    recording = start_recording(
        spawn, path, "--pid", start(interpreter("3.12"), "busy.py").pid, "-d", 0.3, "--mode", "wall"
    )
    recording.stderr.close()
    assert recording.wait() == 0 and Recorded(path).count("spin")


@pytest.mark.parametrize("ending", ["exit", "crash"])
def test_the_targets_end_ends_the_recording_and_keeps_it(start, spawn, path, ending):
    target = start(interpreter("3.12"), "lifecycle.py")
    recording = start_recording(spawn, path, "--pid", target.pid)
    let_work(target.pid, 0.3)
    target.stdin.write(f"{ending}\n")
    target.stdin.flush()
    profile = finished(recording, path)
    assert profile.count("first") and all(sample.time > 0 for sample in profile.within("first"))


def test_the_helpers_death_is_reported_and_the_profile_kept(target, spawn, path):
    recording = start_recording(spawn, path, "--pid", target.pid)
    let_work(target.pid, 0.25)
    time.sleep(1.5)  # samples are sent once a second
    helper_of(recording).kill()
    profile = finished(recording, path, status=1)
    assert profile.count("spin") and "helper process ended" in profile.stderr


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


def test_a_full_disk_leaves_the_older_file_and_saves_the_profile_elsewhere(start, tmp_path):
    require_root()
    target, disk = start(interpreter("3.12"), "busy.py"), tmp_path / "disk"
    disk.mkdir()
    script = f"""
        mount -t tmpfs -o size=16k none {disk} && cd {disk} && echo older >p.pb.gz
        "$@" -v 2>&1 | {{ read attached; cat /dev/zero >filler 2>/dev/null; cat; }}
        echo "status ${{PIPESTATUS[0]}}"; cat p.pb.gz; ls -A
    """
    prefix, environment = [tool("unshare"), "--mount", "bash", "-c", script, "bash"], {"TMPDIR": str(tmp_path)}
    said = stillframe(
        "record",
        "--pid",
        target.pid,
        "-d",
        1,
        "--mode",
        "wall",
        "-o",
        "p.pb.gz",
        prefix=prefix,
        env=os.environ | environment,
    )
    assert "No space left on device" in said.stdout
    assert said.stdout.endswith("status 1\nolder\nfiller\np.pb.gz\n")
    (rescued,) = tmp_path.glob("*.pb.gz")
    assert str(rescued) in said.stdout and Recorded(rescued).count("spin") > 0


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


@pytest.mark.alone
def test_a_command_is_sampled_from_its_first_moments(python):
    profile = record("--rate", 2000, "--", python, "-c", "import decimal, json, asyncio, argparse, unittest, smtplib")
    assert profile.count("_find_and_load")
    assert not any("pid" in sample.labels for sample in profile.samples)


def test_a_command_gets_its_input_files_and_environment_and_gives_its_status(path):
    reader, writer = os.pipe()
    script = (
        f"import os, sys, time; os.write({writer}, b'!'); time.sleep(1); print(input(), os.environ['X']); sys.exit(42)"
    )
    flags = ["-o", path, "--mode", "wall"]
    options = {"input": "hello\n", "env": os.environ | {"X": "y"}, "pass_fds": [writer]}
    done = stillframe("record", *flags, "--", interpreter("3.12"), "-c", script, status=42, **options)
    assert done.stdout == "hello y\n" and os.read(reader, 1) == b"!" and Recorded(path).taken > 0
    os.close(reader)
    os.close(writer)


@pytest.mark.parametrize("closed", ["<&-", "<&- >&- 2>&-"])
def test_a_command_is_recorded_with_its_streams_closed_and_finds_them_so(path, closed):
    script = "import os, sys, time; time.sleep(1); os._exit(5 + (sys.stdin is None))"
    prefix = ["sh", "-c", f'exec "$@" {closed}', "sh"]
    stillframe("record", "-o", path, "--mode", "wall", "--", interpreter("3.12"), "-c", script, prefix=prefix, status=6)
    assert Recorded(path).count("<module>")


@pytest.mark.parametrize("launcher", ["record", "heap"])
def test_a_command_that_crashes_is_said_to(path, launcher):
    done = stillframe(
        launcher, "-o", path, "--", interpreter("3.12"), "-c", "import ctypes; ctypes.string_at(0)", status=139
    )
    assert "The command was killed by SIGSEGV (Segmentation fault)." in done.stderr


def test_a_lack_of_descriptors_is_named_and_not_taken_for_an_exit(target):
    script = f"""import os, resource, stillframe
from stillframe import Profiler, Target
resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))
held = []
while len(os.listdir("/proc/self/fd")) < 63:
    held.append(os.dup(0))
held.append(os.dup(0)), held.append(os.dup(0))
for _ in range(16):
    try:
        Target({target.pid}).dump()
        print("dumped")
    except stillframe.AttachError as error:
        print(error)
    os.close(held.pop())"""
    said = subprocess.check_output([sys.executable, "-c", script], text=True).splitlines()
    assert {line.split(" (")[0] for line in said} == {"stillframe has no file descriptors left", "dumped"}


SHELLS = [["env"], ["env", "--ignore-signal=CHLD"]]


@pytest.mark.parametrize("shell", SHELLS)
def test_a_command_that_ends_before_the_helper_is_ready_gives_its_status(spawn, path, shell):
    """strace keeps the helper back, just after it has started the command."""
    slow = [tool("strace"), "-fqq", "-o", os.devnull, "-e", "trace=setsid", "-e", "inject=setsid:delay_enter=300ms"]
    recording = spawn(*slow, *shell, *STILLFRAME, "record", "-o", path, "--", "sh", "-c", "exit 4")
    assert recording.wait(60) == 4


@pytest.mark.parametrize("shell", SHELLS)
def test_a_command_starts_with_the_signals_that_a_shell_would_give_it(path, shell):
    show = ["grep", "^Sig[BI]", "/proc/self/status"]
    ours = stillframe("record", "-o", path, "--", *show, prefix=shell).stdout
    theirs = subprocess.check_output([*shell, *show])
    masks = [[int(mask, 16) & 0x7FFFFFFF for mask in said.split()[1::2]] for said in (ours, theirs)]
    assert masks[0] == masks[1] and len(masks[0]) == 2  # the next two are the C library's own


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGUSR1])
def test_signals_are_passed_on_to_a_command(spawn, path, number):
    recording = start_recording(spawn, path, "--", interpreter("3.12"), TARGETS / "busy.py")
    recording.hear()
    let_work(helper_of(recording).pid, 0.3)
    recording.send_signal(number)
    assert recording.wait() == 128 + number and Recorded(path).count("spin") > 0


def test_a_command_outlives_the_duration(spawn, path):
    recording = start_recording(
        spawn, path, "-d", 1, "--mode", "wall", "--", interpreter("3.12"), TARGETS / "lifecycle.py"
    )
    wait_until(path.exists)
    recording.communicate("exit\n")
    assert recording.returncode == 3 and Recorded(path).count("first") > 0


def test_a_command_runs_on_after_the_profiler_is_killed(spawn, path):
    recording = start_recording(spawn, path, "--rate", 5000, "--", interpreter("3.12"), TARGETS / "busy.py")
    helper = helper_of(recording)
    (command,) = helper.children()
    assert command.ppid() == helper.pid  # what Yama's scope 1 asks of a tracer
    recording.kill()
    wait_until(lambda: not Path(f"/proc/{helper.pid}/exe").exists(), "the helper's end")
    wait_until(lambda: thread_states(command.pid) == {"R"})


def test_a_command_that_is_a_launcher_has_its_python_followed(path):
    script = f"{interpreter('3.12')} {TARGETS}/lifecycle.py second; exit 5"
    stillframe("record", "-o", path, "--", "sh", "-c", script, status=5)
    assert Recorded(path).count("second")


def test_a_command_that_is_not_python_ends_as_it_would_have(path):
    done = stillframe("record", "-o", path, "--", "sh", "-c", "sleep 0.2; exit 4", status=4)
    assert "no Python process was found" in done.stderr and not path.exists()
    missing = stillframe("record", "-o", path, "--", "no-such-program", status=127)
    assert "cannot run no-such-program" in missing.stderr


def test_a_command_on_an_unsupported_python_is_run_and_the_version_named(path):
    done = stillframe("record", "-o", path, "--", interpreter("3.8"), "-c", "import time; time.sleep(1); print(1)")
    assert done.stdout == "1\n" and done.stderr.count("Python 3.8") == 1


def test_ctrl_c_on_a_terminal_reaches_a_command_once(path):
    script = "import signal, time; n = []; signal.signal(2, lambda *_: n.append(1)); "
    script += "print('go'); time.sleep(1.5); print('got', len(n))"
    command = [*STILLFRAME, "record", "-o", path, "--", sys.executable, "-c", script]
    assert b"got 1" in on_a_terminal(command, after=b"go", keys=b"\x03") and path.exists()


def test_a_terminal_shows_progress_and_ctrl_c_keeps_the_recording(start, path):
    command = [*STILLFRAME, "record", "-o", path, "--pid", start(interpreter("3.12"), "busy.py").pid, "-r", 1000]
    shown = on_a_terminal(command, after=b": 1 s, ", keys=b"\x03")
    assert b"\rRecording process" in shown and b"tenant=acme" in shown and Recorded(path).count("spin") > 0


def on_a_terminal(command, after, keys):
    near, far = os.openpty()
    words = [tool("setsid"), "--ctty", *map(str, command)]
    with subprocess.Popen(words, stdin=far, stdout=far, stderr=far) as process, open(near, "r+b", 0) as terminal:
        os.close(far)
        shown = b""
        while after not in shown:
            shown += terminal.read(4096)
        terminal.write(keys)
        try:
            while True:
                shown += terminal.read(4096)
        except OSError:  # every writer has gone
            assert process.wait() == 0
    return shown


@pytest.mark.parametrize("launcher", [["record"], ["heap"], ["events", "-e", "app:any"]])
def test_a_command_gets_a_signal_once_whether_it_was_sent_to_us_or_to_the_group(spawn, tmp_path, launcher):
    script = """import signal
signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGUSR1})
print(0, flush=True)
while input():
    print(sum(bool(signal.sigtimedwait({signal.SIGUSR1}, seconds)) for seconds in (20, 0.2)), flush=True)"""
    ours = spawn(*STILLFRAME, *launcher, "--", interpreter("3.12"), "-c", script, cwd=tmp_path)
    ours.hear()
    wait_until(lambda: ["witness"] in [each.cmdline() for each in ours.descendants()])
    for senders in [os.killpg], [os.kill], [os.kill, os.killpg], [os.kill]:
        print("count", file=ours.stdin, flush=True)
        time.sleep(0.05)
        for send in senders:
            send(ours.pid, signal.SIGUSR1)
        assert ours.hear() == 1

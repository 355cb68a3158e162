"""A launched command runs as it would have without us, and is sampled from start to end."""

import os
import signal
import subprocess
import time
from pathlib import Path

import pytest

from stillframe import Profile, Profiler
from tests.harness import (
    STILLFRAME,
    TARGETS,
    Recorded,
    helper_of,
    interpreter,
    let_work,
    record,
    start_recording,
    stillframe,
    thread_states,
    tool,
    wait_until,
)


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


def test_a_command_that_is_not_python_ends_as_it_would_have(path):
    done = stillframe("record", "-o", path, "--", "sh", "-c", "sleep 0.2; exit 4", status=4)
    assert "no Python process was found" in done.stderr and not path.exists()
    missing = stillframe("record", "-o", path, "--", "no-such-program", status=127)
    assert "cannot run no-such-program" in missing.stderr


def test_a_command_on_an_unsupported_python_is_run_and_the_version_named(path):
    done = stillframe("record", "-o", path, "--", interpreter("3.8"), "-c", "import time; time.sleep(1); print(1)")
    assert done.stdout == "1\n" and done.stderr.count("Python 3.8") == 1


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


@pytest.mark.parametrize(
    ("flags", "script", "status", "is_whole"),
    [
        ((), "raise SystemExit(3)", 3, True),
        ((), "os.abort()", 134, False),
        (("-d", 0.05), "time.sleep(0.5)", 0, False),
        ((), "signal.signal(15, lambda *_: os._exit(0)); os.kill(int(input()), 15)\nwhile True: pass", 0, False),
    ],
)
def test_a_run_is_whole_only_if_it_was_sampled_until_it_ended_by_itself(
    spawn, tmp_path, flags, script, status, is_whole
):
    script = f"import os, signal, time; sum(range(10**7)); {script}"
    command = "record", *flags, "-o", tmp_path / "p.pb.gz", "--", interpreter("3.12"), "-c", script
    recording = spawn(*STILLFRAME, *command, stderr=subprocess.DEVNULL, cwd=tmp_path)
    recording.communicate(f"{recording.pid}\n")
    assert (recording.returncode, Profile.load(tmp_path / "p.pb.gz").facts.is_whole_run) == (status, is_whole)


def test_a_cut_or_a_window_of_a_commands_recording_is_no_whole_run():
    profiler = Profiler(command=[interpreter("3.12"), "-c", "import time; time.sleep(1)"])
    whole, cut = profiler.start_recording(), profiler.start_recording()
    with profiler:
        profiler.wait(0.2)
        first = cut.cut()
        profiler.wait()
        parts = first, cut.profile(), whole.profile(since=cut.start_time)
        assert whole.profile().facts.is_whole_run and not any(each.facts.is_whole_run for each in parts)

"""However a session ends, the profile is kept."""

import os
import signal
import subprocess
import sys
import time

import pytest

from tests.harness import (
    STILLFRAME,
    Recorded,
    finished,
    helper_of,
    interpreter,
    let_work,
    require_root,
    start_recording,
    stillframe,
    tool,
)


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

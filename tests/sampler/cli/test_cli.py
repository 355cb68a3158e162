"""The command as a whole: its errors, its default output and its summary."""

import os
import re

import pytest

from stillframe.attach.cpython.layout import Version, offsets_for
from stillframe.attach.errors import Unsupported
from tests.harness import Recorded, dump, interpreter, stillframe, threads_by_name


def test_bad_usage_exits_2_and_leaves_nothing_behind(tmp_path):
    said = stillframe("agent", "--store", "s", "--pid", 1, "--engine", "python", status=2, cwd=tmp_path).stderr
    assert said.endswith("See `stillframe agent --help`.\n") and not os.listdir(tmp_path)


@pytest.mark.parametrize("command", ["record", "dump", "doctor"])
def test_no_such_process(command, tmp_path):
    assert "no such process: 4194305" in stillframe(command, "--pid", 2**22 + 1, status=1, cwd=tmp_path).stderr
    assert os.listdir(tmp_path) == []


def test_a_process_that_is_not_python_or_has_exited(spawn):
    sleeper = spawn("sleep", 100)
    assert "(sleep) is not a Python process" in stillframe("dump", "--pid", sleeper.pid, status=1).stderr
    sleeper.kill()
    os.waitid(os.P_PID, sleeper.pid, os.WEXITED | os.WNOWAIT)
    assert "has exited" in stillframe("dump", "--pid", sleeper.pid, status=1).stderr


def test_an_old_version_is_refused_by_name(start):
    message = stillframe("dump", "--pid", start(interpreter("3.8"), "busy.py").pid, status=1).stderr
    assert re.search(r"Python 3\.8\.\d+, which is not supported.* 3\.9, 3\.10", message)


@pytest.mark.parametrize("version", [Version(0x031000F0), Version(0x030F00B1), Version(0x030C00F0, True)])
def test_an_unknown_version_is_never_guessed_at(version):
    with pytest.raises(Unsupported, match=f"Python {version}, which is not supported"):
        offsets_for(version, lambda _: 0)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("missing/p.pb.gz", "No such file"),
        ("d.folded", "Is a directory"),
        ("/proc/p.folded", "cannot write"),
        ("x" * 300 + ".folded", "too long"),
    ],
)
def test_an_unwritable_output_is_refused_before_anything_starts(tmp_path, name, message):
    (tmp_path / "d.folded").mkdir()
    done = stillframe("record", "-o", name, "--", "touch", "started", status=1, cwd=tmp_path)
    assert message in done.stderr and os.listdir(tmp_path) == ["d.folded"]


def test_the_default_output_is_pprof_under_a_printed_name_with_a_summary(start, tmp_path):
    target = start(interpreter("3.12"), "busy.py")
    done = stillframe(
        "record", "--pid", target.pid, "--duration", "500ms", "-r", 1000, "--mode", "CPU", "--verbose", cwd=tmp_path
    )
    assert os.listdir(tmp_path) == [done.stdout.strip()]
    profile = Recorded(tmp_path / done.stdout.strip())
    assert profile.taken == sum(sample.count for sample in profile.samples) > 0
    assert "engine: C" in done.stderr and f"samples: {profile.taken} taken, 0 dropped" in done.stderr
    assert re.search(r"rate: [\d.]+ Hz achieved, 1000 Hz asked\n(  .*\n)*  held: [\d.]+ ms in \d+ stops", done.stderr)
    assert (
        re.search(r"All with tenant=acme\n.*\d\.\d%  spin \(busy\.py:\d+\)\n", done.stderr) and "\r" not in done.stderr
    )


def test_a_threads_id_stands_for_its_process(start):
    target = start(interpreter("3.12"), "busy.py", 1, 1)
    assert dump(threads_by_name(target.pid)["parked-0"]["id"])["pid"] == target.pid


def test_a_label_that_finds_nothing_and_a_recording_too_short_to_tick_are_pointed_out(start, tmp_path):
    flags = [
        "--pid",
        start(interpreter("3.12"), "busy.py").pid,
        "--label",
        "a=typo",
        "--label",
        "b=profile_labels.tenant",
    ]
    for command in ["dump"], ["record", "-d", 0.2, "--mode", "wall"]:
        assert "found no value for a. " in stillframe(*command, *flags, cwd=tmp_path).stderr
    assert "raise --duration or --rate" in stillframe("record", "-d", "10us", "-r", 0.1, *flags, cwd=tmp_path).stderr

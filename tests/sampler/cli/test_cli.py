import os
import re
from argparse import ArgumentTypeError

import pytest

from stillframe.attach.cpython.layout import Version, offsets_for
from stillframe.attach.errors import Unsupported
from stillframe.sampler.cli.arguments import values
from tests.harness import Recorded, dump, interpreter, stillframe, threads_by_name


@pytest.mark.parametrize(
    ("text", "seconds"),
    [
        ("30", 30),
        ("0.5", 0.5),
        (".5s", 0.5),
        ("30S", 30),
        (" 30 s\r", 30),
        ("5m", 300),
        ("1m30s", 90),
        ("2 min", 120),
        ("250ms", 0.25),
        ("50µs", 5e-5),
        ("1h", 3600),
        ("1e1", 10),
    ],
)
def test_a_duration_as_people_type_it(text, seconds):
    assert values.duration(text) == pytest.approx(seconds)


@pytest.mark.parametrize("text", ["", "0", "-1", "abc", "nan", "inf", "1,5", "5x", "1m30", "1e400", "9" * 5000, "s"])
def test_a_bad_duration_is_refused(text):
    with pytest.raises(ArgumentTypeError, match="Give"):
        values.duration(text)


def test_a_rate_as_people_type_it():
    assert [values.rate(text) for text in ("100", "99.5", "100Hz", " 100 hz", "1k", "2kHz")] == [
        100,
        99.5,
        100,
        100,
        1000,
        2000,
    ]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["record"], "either --pid"),
        (["record", "--pid", "1", "--", "true"], "either --pid"),
        (["record", "1234"], "Put --pid before a PID"),
        (["record", "--pid", "abc"], "not a PID"),
        (["record", "--pid", "0"], "not a PID"),
        (["record", "--pid", "12\n13"], "more than one PID"),
        *((["record", "--pid", "1", f"--rate={rate}"], "from 0.1 to 10000") for rate in ("0", "-5", "nan", "1e9", "x")),
        (["record", "--pid", "1", "--label", "tenant"], "KEY=VAR[.path]"),
        (["record", "--pid", "1", "--mode", "heap"], "cpu"),
        (["record", "--pid", "1", "-o", "p.txt"], ".pb.gz, .html"),
        (["dump"], "--pid"),
    ],
)
def test_bad_usage_names_the_remedy_and_exits_2(words, message):
    assert message in stillframe(*words, status=2).stderr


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
    assert re.search(r"\d\.\d%  spin \(busy\.py\) +tenant=acme\n", done.stderr) and "\r" not in done.stderr


def test_a_threads_id_stands_for_its_process(start):
    target = start(interpreter("3.12"), "busy.py", 1, 1)
    assert dump(threads_by_name(target.pid)["parked-0"]["id"])["pid"] == target.pid


@pytest.mark.parametrize("command", [["record"], ["top"], ["agent", "--store", "s"], ["snapshot", "--store", "s"]])
def test_sampling_with_the_python_engine_is_refused_with_the_remedy(command, tmp_path):
    said = stillframe(*command, "--pid", 1, "--engine", "python", status=2, cwd=tmp_path).stderr
    assert "only takes dumps. Leave the engine out" in said and not os.listdir(tmp_path)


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

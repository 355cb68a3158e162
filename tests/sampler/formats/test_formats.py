import re
import sys

import pytest

from ci.generate_descriptor import FORMATS, compile_schema
from stillframe.attach.cpython.limits import MAX_LABEL, MAX_NAME
from tests.harness import ROOT, Recorded, functions, go_pprof, interpreter, stillframe, threads_by_name


def test_the_shipped_descriptor_is_that_of_the_schema():
    assert (FORMATS / "profile.binpb").read_bytes() == compile_schema()


def test_go_pprof_shows_the_shops_cpu_time_per_endpoint_and_tenant(spawn, tmp_path):
    examples, path = ROOT / "docs" / "examples", tmp_path / "p.pb.gz"
    shop = spawn(interpreter("debian"), examples / "shop.py")
    load = spawn(sys.executable, examples / "load.py", shop.hear(), 20)
    summary = stillframe("record", "--pid", shop.pid, "--duration", 2, "--rate", 500, "-o", path).stderr
    load.kill()
    assert re.search(r"per endpoint.*\n.*endpoint=/checkout\n.*(best_discount|sign_receipt)", summary)

    tags = go_pprof("-tags", "-unit=ns", path)
    shown = {value: float(time) for time, value in re.findall(r"([\d.]+)ns \( *[\d.]+%\): (\S+)\n", tags)}
    profile = Recorded(path)
    for key in "endpoint", "tenant":
        times = {value: time for value, time in profile.time_by(key).items() if value}
        assert len(times) == 3 and times == {value: pytest.approx(shown[value]) for value in times}
    assert shown["/checkout"] > shown["/search"] > shown["/health"]
    top = go_pprof("-top", "-lines", "-nodefraction=0", path)
    assert "Type: cpu" in top and re.search(r"best_discount \S+shop\.py:\d+", top)
    assert f"samples: {profile.taken} taken" in go_pprof("-comments", path)


def test_go_pprof_keeps_angle_brackets_and_empty_labels(start, tmp_path):
    target, path = start(interpreter("3.12"), "labelled.py"), tmp_path / "p.pb.gz"
    stillframe("record", "--pid", target.pid, "-d", 0.1, "--mode", "wall", "-o", path)
    assert "<module>" in go_pprof("-top", path)
    raw = go_pprof("-raw", path)
    assert "empty:[]" in raw and "zero:[0]" in raw


def test_hostile_names_stay_text_in_every_output(start, tmp_path):
    target = start(interpreter("3.12"), "names.py")
    names = target.said
    labels = [name if len(name) <= MAX_LABEL else name[:MAX_LABEL] + "…" for name in names]
    calls = [name if len(name) <= MAX_NAME else name[:MAX_NAME] + "…" for name in names]
    flags = ["--pid", target.pid]

    threads = threads_by_name(target.pid)
    for label, call in zip(labels, calls, strict=True):
        assert threads[label]["labels"] == {label: label} and call in functions(threads[label])

    said = stillframe("dump", *flags).stdout
    assert "x\\ny (x\\ny:" in said and "计算" in said and "🔥" in said
    said += stillframe("dump", *flags, env={"PYTHONIOENCODING": "ascii"}).stdout
    for name in "p.folded", "p.pb.gz":
        said += stillframe("record", *flags, "-d", 0.5, "--mode", "wall", "-o", tmp_path / name).stderr
    folded = (tmp_path / "p.folded").read_text()
    assert all(line.isprintable() for line in (said + folded).split("\n"))

    stacks = [line.rpartition(" ") for line in folded.splitlines()]
    assert all(int(count) > 0 for _, _, count in stacks)
    frames = {frame for stack, _, _ in stacks for frame in stack.split(";")} - {"[unsampled]"}
    assert all(re.fullmatch(r".+ \(.+:\d+\)", frame) for frame in frames)
    assert {"a\\x3bb", "x\\ny", "\\x1b[2J", "\\udcff", "计算"} <= {frame.partition(" (")[0] for frame in frames}

    stored = {function for sample in Recorded(tmp_path / "p.pb.gz").samples for function, _, _ in sample.frames}
    assert {call.replace("\udcff", "\\udcff") for call in calls} <= stored
    assert "计算" in go_pprof("-top", "-nodefraction=0", tmp_path / "p.pb.gz")

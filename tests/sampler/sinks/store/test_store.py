"""The store: its writers, its retention, and reading it by time."""

import json
import os
import random
import sys
import time
from datetime import datetime, timedelta

import pytest

from stillframe import Profile
from stillframe.sampler.formats.gathering import Gathering, Input
from stillframe.sampler.formats.pprof.timeline import load_with_timeline
from stillframe.sampler.formats.sieve import Sieve
from stillframe.sampler.model.analysis import Analysis, add_up
from stillframe.sampler.model.times import moment
from stillframe.sampler.sinks.archive import Archive
from stillframe.sampler.sinks.store.directory import Store
from tests.harness import ROOT, Recorded, go_pprof, made_profile, report, stillframe, times_of, unique

HOUR, S = 3600, 10**9
WRITER = """import sys, time
from stillframe.sampler.sinks.store.directory import Store
store, data = Store(sys.argv[1], 3600, 3_000_000), open(sys.argv[2], "rb").read()
while True:
    print(store.put(store.name(time.time_ns(), 10**6, "cpu"), data) and 0, flush=True)
    store.prune()"""


def keep(directory, ago, samples, kind="cpu", max_age=100 * HOUR, max_size=1 << 30):
    data = made_profile(samples, seconds=60)._data
    data.start_time = time.time_ns() - ago * S
    Archive(Store(directory, max_age, max_size), [], pytest.fail, str).keep(data, kind)


def test_two_writers_killed_at_random_moments_leave_only_files_that_open(spawn, tmp_path, scale):
    chosen = random.Random(1)
    made_profile([(chosen.randbytes(100_000).hex(), 7)]).write(tmp_path / "p.pb.gz")
    for _ in range(scale(6, 300)):
        writers = [spawn(sys.executable, "-c", WRITER, tmp_path / "s", tmp_path / "p.pb.gz", cwd=ROOT) for _ in "ab"]
        for writer in writers:
            writer.hear()
        time.sleep(chosen.uniform(0, 0.05))
        assert [writer.poll() for writer in writers] == [None, None]
        for writer in writers:
            writer.kill()
            writer.wait()
        assert {Profile.load(path).total for path in (tmp_path / "s").glob("*.pb.gz")} == {7 * 10**7}


def test_retention_deletes_our_oldest_files_and_nothing_else(tmp_path):
    foreign = [
        tmp_path / name for name in ("notes.txt", "20200101T000000Z.pb.gz", "flight/20200101T000000.000Z_x.pb.gz")
    ]
    (tmp_path / "flight").mkdir()
    for path in foreign:
        path.write_bytes(bytes(10_000))
    foreign.append(tmp_path / "20200101T000000.000Z_1ms_cpu_00000000-1.v1.pb.gz")
    foreign[-1].symlink_to(foreign[0])
    (left_over := tmp_path / ".stillframe-0123456789ab").touch()
    for path in left_over, *foreign:
        os.utime(path, (0, 0))

    def hours():
        return [Profile.load(x).total // 10**7 for x in sorted(tmp_path.glob("*.v1.pb.gz")) if x not in foreign]

    for ago in 9, 5, 4, 3:
        keep(tmp_path, ago * HOUR, [("work", ago)], max_age=6 * HOUR)
    assert hours() == [5, 4, 3]
    keep(tmp_path, 2 * HOUR, [("work", 2)], max_size=2.5 * max(tmp_path.glob("*.v1.pb.gz")).stat().st_size)
    assert hours() == [3, 2] and all(path.exists() for path in foreign) and not left_over.exists()


def test_what_cannot_be_written_waits_until_it_can(tmp_path):
    warnings, data = [], made_profile([("work", 1)])._data
    archive, data.start_time = Archive(Store(tmp_path / "s", HOUR, 1 << 30), [], warnings.append, str), time.time_ns()
    (tmp_path / "s").rmdir()
    (tmp_path / "s").touch()
    archive.keep(data, "cpu")
    (tmp_path / "s").unlink()
    archive.keep(data, "cpu")
    assert len(warnings) == 1 and report(tmp_path / "s")["total"] == 2 * 10**7


@pytest.fixture
def history(tmp_path):
    for ago, count in (70 * HOUR, 9000), (40 * HOUR, 100), (30 * HOUR, 100), (2 * HOUR, 400), (600, 400):
        keep(tmp_path, ago, [("pay", count, {"endpoint": "/checkout"}), ("find", 100, {"endpoint": "/search"})])
    return tmp_path


def test_report_takes_a_store_and_a_time(history):
    assert report(history)["total"] == 105 * S and report(history, "--since", "1h")["total"] == 5 * S
    assert times_of(report(history, "--since", "2d", "--until", "1 day ago")["groups"][0])["pay"] == (2 * S, 2 * S)
    assert "has no profile from" in stillframe("report", history, "--since", "1m", status=1).stderr
    assert "Give its directory" in stillframe("report", max(history.glob("2*")), "--since", "1h", status=1).stderr


def test_what_changed_since_yesterday_for_one_endpoint_is_one_command(history):
    for stores in [history], [history, history]:
        found = json.loads(
            stillframe("diff", *stores, "--since", "1d", "--where", "endpoint=/checkout", "--json").stdout
        )
        assert found["total"] == {"before": 2 * S, "after": 8 * S, "noise": False}
    assert "nothing to compare with" in stillframe("diff", history, status=1).stderr


def test_kinds_are_not_mixed_and_a_newer_format_is_not_passed_over(history):
    keep(history, 60, [("wait", 1)], kind="gil")
    assert "these types: cpu, gil. Choose one with --type" in stillframe("report", history, status=1).stderr
    assert report(history, "--type", "gil")["total"] == 10**7
    (history / "20300101T000000Z_anything.v2.pb.gz").touch()
    assert "newer stillframe" in stillframe("report", history, "--type", "cpu", status=1).stderr


def traced(minute, count=400):
    labels = ({"endpoint": f"/{n % 2}", "trace_id": f"{minute:016x}{n:016x}"} for n in range(count))
    return [(f"main;view{n % 50}:{n % 3}", 1 + (n == 7), each) for n, each in enumerate(labels)]


@pytest.fixture
def traced_store(tmp_path):
    for minute in range(6):
        keep(tmp_path, 60 * (10 - minute), traced(minute))
    return tmp_path


def test_a_traced_store_gives_its_endpoints_its_lines_and_any_one_trace_and_go_reads_its_files(traced_store):
    groups = report(traced_store, "--by", "endpoint")["groups"]
    assert [(each["label"], each["total"]) for each in groups] == [("/1", 6 * 201 * 10**7), ("/0", 12 * S)]
    said = stillframe("report", traced_store, "--where", f"trace_id={4:016x}{7:016x}", "--lines").stdout
    assert said.startswith("20.0 ms of CPU time over 360 s, 0.1% of all") and "view7 (/srv/app.py:1)" in said
    said = stillframe("report", traced_store, "--where", f"trace_id={9:032x}f", "--where", "endpoint=/2").stderr
    assert "no sample has endpoint=/2. The latest are /1, /0" in said and "no sample has trace_id=" in said
    stillframe("report", traced_store, "-o", traced_store / "all.pb.gz")
    assert len(Profile.load(traced_store / "all.pb.gz").group_by("trace_id")) == 2400
    assert "of 4010ms total" in go_pprof("-top", "-unit=ms", max(traced_store.glob("2*")))


def test_a_damaged_file_costs_only_itself_and_is_reported(traced_store, agent):
    path = min(traced_store.glob("2*"))
    path.write_bytes(path.read_bytes()[:-40])
    done = stillframe("report", traced_store)
    assert done.stdout.startswith("20.1 s of CPU time over 300 s\n  missing: 1 of the stored files")
    assert f"cannot read {path}: it is cut off" in done.stderr
    running = agent("--match", unique(), "--listen", 0, "--store", traced_store)
    served = Recorded(running.get("/?since=1h&format=pprof"))
    assert served.sum("cpu") == 5 * 401 * 10**7 and any(line.startswith("missing: 1") for line in served.comments)
    assert "it is cut off" in stillframe("report", traced_store, "--until", "590s", status=1).stderr


def test_memory_does_not_grow_with_the_files_and_pieces_add_up(traced_store, monkeypatch):
    def gathering(copies, keeps, **options):
        paths = sorted(map(str, traced_store.glob("2*")))[:copies]
        return Gathering([Input("s", paths, True)], Sieve(keeps=keeps.__eq__, has_lines=False), pytest.fail, **options)

    few, many = (gathering(copies, "endpoint").whole() for copies in (1, 6))
    assert (len(many.strings), len(many.totals), many.total()) == (len(few.strings), len(few.totals), 6 * few.total())
    groups = {}
    for piece in (pieces := [*gathering(6, "endpoint").pieces(size=1)]):
        add_up(groups, Analysis(piece).groups(["endpoint"]).items())
    assert len(pieces) > 5 and groups == Analysis(many).groups(["endpoint"]) and pieces[-1].duration == many.duration
    monkeypatch.setattr("stillframe.sampler.formats.gathering._MAX_LABEL_SETS", 500)
    monkeypatch.setattr("stillframe.sampler.formats.gathering._KEPT_VALUES", 6)
    thinned = Profile._of(gathering(6, "trace_id", thinned=["trace_id"]).whole())
    assert thinned.group_by("trace_id").keys() == {"[other]", *(f"{minute:016x}{7:016x}" for minute in range(6))}
    assert thinned.total == many.total() and thinned.facts.folded_keys == ("trace_id",)


def test_a_store_of_format_1_opens():
    assert report(ROOT / "tests/stored/v1", "--by", "service")["groups"][0]["label"] == "shop"


def test_a_stored_flight_recording_gets_its_timeline_back():
    (path,) = (ROOT / "tests/stored/v1/flight").iterdir()
    first, *_ = samples = [*Profile._of(load_with_timeline(str(path))).samples()]
    assert len(samples) == 111 and (first.timestamp, first.stack[0].function) == (14_384_476_950_530, "spin")


def test_a_stored_profile_keeps_its_native_frames_in_its_digest_and_in_its_samples():
    folder, library = ROOT / "tests/stored/native", "/usr/lib/x86_64-linux-gnu/libz.so.1.2.13"
    row = {"function": "adler32_z", "file": library, "native": True, "self": 215_876_714, "total": 215_876_714}
    assert report(folder)["groups"][0]["functions"][2] == row
    samples = [each for each in Profile.load(*folder.iterdir()).samples() if each.stack[0].function == "adler32_z"]
    assert sum(each.values[1] for each in samples) == row["self"]
    assert {each.stack[0].native.build_id for each in samples} == {"1f95d5498d283b79505861523e20b3db2afdf518"}


def test_times_are_read_as_people_type_them():
    for text in (
        "2026-03-01T14:30Z",
        "2026-03-01 14:30:00 UTC",
        " 2026-03-01t15:30+01:00",
        "20260301T143000Z",
        "1772375400",
    ):
        assert moment(text) == 1772375400
    midnight = datetime.now().replace(hour=0, minute=0, second=0, microsecond=0)
    assert moment("Yesterday") == (midnight - timedelta(1)).timestamp()
    assert moment("9:05") == moment("today 09:05") == midnight.replace(hour=9, minute=5).timestamp()
    assert [moment("90"), moment("1m30s ago")] == pytest.approx([time.time() - 90] * 2, abs=5)
    for text in "01/02/2026", "2026", "soon", "":
        with pytest.raises(ValueError, match="Give"):
            moment(text)

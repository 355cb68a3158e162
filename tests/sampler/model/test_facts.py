"""What a profile knows of itself: through files, merging and older releases."""

import gzip
import json
import subprocess

import pytest

from stillframe import Profile, ProfileError, Profiler
from stillframe.sampler.formats.pprof.write import FACTS_MARK, message_class
from stillframe.sampler.model.facts import Facts, Method
from tests.harness import ROOT, STILLFRAME, go_pprof, interpreter, made_profile, report, stillframe

RELEASED = ROOT / "tests/stored/released"
TROUBLED = Facts(
    methods=(Method("0.1.0", "cpu"),),
    taken=60,
    drops={"torn": 40},
    rates_asked=(100.0,),
    rate=99.0,
    ticked_time=10**9,
    lost_start=2 * 10**9,
    unrecorded=7,
)


def test_facts_survive_a_file_a_merge_a_filter_and_go_pprof(written, tmp_path):
    troubled = written("a.pb.gz", [("a", 60, {"tenant": "acme"})], **TROUBLED._asdict())
    plain = written("b.pb.gz", [("a", 40)], taken=40, rates_asked=(10.0,), rate=9.0, ticked_time=2 * 10**9)
    assert Profile.load(troubled).facts == TROUBLED and Profile.load(troubled).lost_start
    said = stillframe("report", troubled, plain, "--where", "tenant=acme", "-o", "both.pb.gz").stdout
    assert all(
        f"  {each}" in said for each in ("incomplete: 27%", "samples: 100 taken, 47", "start lost", "table full: 7")
    )
    go_pprof("-proto", "-output", "again.pb.gz", "both.pb.gz")
    both = Profile.load("again.pb.gz")
    assert both.facts == TROUBLED._replace(parts=2, taken=100, rates_asked=(10, 100), rate=39, ticked_time=3 * 10**9)
    assert "#stillframe" not in go_pprof("-top", "both.pb.gz") + "".join(both.comments)
    facts = json.dumps(both.facts.as_json(), separators=(",", ":"))
    assert all(facts in both.text(name) for name in ("html", "gecko", "speedscope"))
    assert report("both.pb.gz")["facts"] == json.loads(facts)


def test_released_files_keep_their_meaning():
    gil, heap, flight = (Profile.load(RELEASED / f"{name}.pb.gz") for name in ("gil", "full-table", "lost-start"))
    for name, profile in ("gil", gil), ("full-table", heap), ("lost-start", flight):
        message = message_class().FromString(gzip.decompress((RELEASED / f"{name}.pb.gz").read_bytes()))
        assert sorted(profile.comments) == sorted(message.string_table[each].decode() for each in message.comment)
        assert not profile.facts.notes and not profile.facts.is_whole_run
    assert flight.lost_start and heap.merge(heap).facts.unrecorded == 2 * heap.facts.unrecorded > 0
    with pytest.raises(ProfileError, match="of the GIL's holder"):
        gil.merge(Profile(gil.value_types))


@pytest.mark.parametrize(
    "text", ["{", "[]", '{"taken": "many"}', '{"drops": {"torn": -1}}', '{"methods": [{}]}', "[" * 10**5]
)
def test_damaged_facts_are_passed_over(tmp_path, text):
    made_profile([("a", 1)]).write(path := tmp_path / "p.pb.gz")
    message = message_class().FromString(gzip.decompress(path.read_bytes()))
    message.string_table.append((FACTS_MARK + text).encode())
    message.comment.append(len(message.string_table) - 1)
    path.write_bytes(message.SerializeToString())
    assert Profile.load(path).facts._replace(notes=()) == Facts()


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


@pytest.mark.parametrize(
    "warning",
    [
        "incomplete: 40% of the time is [unsampled], mostly because no tick fell on it. Raise --rate or --duration.",
        "incomplete: 40% of the samples were dropped, mostly because the thread did not stop in time. Record for "
        "longer, or give the target more CPU.",
        "late: 35% of the samples were taken late, so shares may be far off.",
        "inexact: this kernel has no /proc/PID/sched, so shares can be off for work that comes in bursts under 1 ms",
    ],
    ids=["unsampled", "dropped", "late", "inexact"],
)
def test_a_released_files_warning_is_shown_once_also_after_a_merge(tmp_path, warning):
    lines = ["stillframe 0.1.0, cpu mode", warning, "samples: 60 taken, 0 dropped"]
    if "were dropped" in warning:
        lines[2:] = "samples: 60 taken, 40 dropped", "dropped: 40 did not stop in time"
    message = message_class().FromString(gzip.decompress((RELEASED / "gil.pb.gz").read_bytes()))
    message.comment[:] = range(len(message.string_table), len(message.string_table) + len(lines))
    message.string_table.extend(map(str.encode, lines))
    (path := tmp_path / "p.pb.gz").write_bytes(message.SerializeToString())
    start = warning.partition(",")[0]
    assert f"  {warning}\n" in stillframe("report", path).stdout
    assert (
        stillframe("report", path, path).stdout.count(start) == "\n".join(Profile.load(path).comments).count(start) == 1
    )
    assert stillframe("diff", path, path).stdout.count(start) == 2

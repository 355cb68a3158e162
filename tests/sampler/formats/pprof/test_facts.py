"""Facts are read from the first release's sentences, and damaged ones are ignored."""

import gzip

import pytest

from stillframe import Profile, ProfileError
from stillframe.sampler.formats.pprof.write import FACTS_MARK, message_class
from stillframe.sampler.model.facts import Facts
from tests.harness import ROOT, made_profile, stillframe

RELEASED = ROOT / "tests/stored/released"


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

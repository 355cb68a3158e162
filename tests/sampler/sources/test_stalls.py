"""Stalls of an event loop: all that is claimed of one is true, and short steps and idle time are never one."""

import time

import pytest

from ci import programs
from stillframe import Profile, Profiler
from stillframe.attach.cpython.stacks import Frame, Stack
from stillframe.attach.helper.messages import Batch, Sample
from stillframe.attach.helper.wire import State
from stillframe.sampler.sources.stalls import STALL, StallFinder
from tests.harness import TARGETS, interpreter, matrix, require, stillframe, wait_until

MS = 10**6
SOURCE = (TARGETS / "stalling.py").read_text().splitlines()


@pytest.fixture(params=[*matrix(programs.TARGETS), "uvloop"])
def loop(request, start):
    if request.param == "uvloop":
        return start(require(programs.frameworks(), "uvloop"), "stalling.py", "uvloop")
    return start(interpreter(request.param), "stalling.py")


@pytest.fixture
def plain_loop(start):
    return start(interpreter("3.12"), "stalling.py")


def stalls_in(recording, **window):
    return recording.profile(**window).facts.stalls


def provoke(loop, recording, line):
    """A busy machine can keep us from seeing a stall, so this tries until we do. Returns the times of all tries."""

    def has_it():
        times.append(loop.ask(line))
        stalls = stalls_in(recording)
        return stalls and any(each.place.function == line.partition("(")[0] for each in stalls.places)

    times = []
    wait_until(has_it, line)
    return times


def test_a_stall_has_its_task_line_and_cause_and_never_more_than_its_time(loop):
    with Profiler(loop.pid, mode="wall", rate=200) as profiler:
        recording = profiler.start_recording()
        truth = provoke(loop, recording, "compute(0.16)") + provoke(loop, recording, "query(0.2)")
        profile = recording.profile()
    stalls, markers = profile.facts.stalls, profile.markers
    places = {each.place.function: each.place for each in stalls.places}
    computing, query = places["compute"], places["query"]
    assert computing.state in ("running", "waiting for a CPU") and "while" in SOURCE[computing.line - 1]
    assert (query.state, query.waits_for, query.waits_on) == ("blocked", "socket", f"127.0.0.1:{loop.said}")
    assert "readline" in SOURCE[query.line - 1] and query.callee_file.endswith("/socket.py")
    assert {(each.endpoint, each.task_name) for each in (computing, query)} == {("/checkout", "order")}
    assert {each.name for each in markers} == {"event loop stall"}
    for marker in (each for each in markers if each.payload["function"] in ("compute", "query")):
        assert any(began <= marker.start < marker.end - STALL and marker.end <= ended for began, ended in truth)
    lengths = [each.end - each.start for each in markers]
    assert stalls.sum[:3] == (len(lengths), sum(lengths), max(lengths))


def test_short_steps_and_an_idle_loop_are_no_stall(loop, scale):
    with Profiler(loop.pid, mode="wall", rate=500, buffer=0) as profiler:
        recording = profiler.start_recording(keep_totals=True)
        longest = loop.ask(f"short_steps({scale(0.25, 10)})")
        loop.ask("asyncio.sleep(0.25)")
        stalls = stalls_in(recording)
    # Only a busy machine makes one, by keeping the thread from its CPU.
    assert not stalls or stalls.sum.longest <= 1e9 * longest or stalls.places[0].place.state == "waiting for a CPU"


@pytest.mark.parametrize("buffer", [0, 1 << 20])
def test_an_endless_stall_is_seen_while_it_lasts_and_its_cuts_add_up_to_one(plain_loop, buffer, tmp_path):
    began = plain_loop.ask("hang()")
    with Profiler(plain_loop.pid, mode="wall", buffer=buffer) as profiler:
        recording, parts = profiler.start_recording(keep_totals=True), []
        for number in range(3):
            wait_until(lambda: time.sleep(0.05) or stalls_in(recording), "the stall")
            recording.cut().write(path := tmp_path / f"{number}.pb.gz")
            parts.append(Profile.load(path))
        lasted = time.monotonic_ns() - began
    assert all(each.facts.stalls.sum.count == 1 and each.facts.stalls.sum.total <= each.duration for each in parts)
    whole = parts[2].merge(parts[0], parts[1]).facts.stalls
    assert whole.sum.count == whole.places[0].sum.count == 1 and whole.places[0].place.function == "hang"
    assert whole.sum.total == sum(each.facts.stalls.sum.total for each in parts) <= whole.sum.longest < lasted


def test_a_window_has_only_its_part_of_a_stall_and_report_tells_of_it(plain_loop, tmp_path):
    with Profiler(plain_loop.pid, mode="wall") as profiler:
        recording = profiler.start_recording()
        provoke(plain_loop, recording, "nap(0.25)")
        profiler.pause()
        _, start, end, _ = recording.profile().markers[-1]
        window = recording.profile(since=start + 10 * MS, until=start + 60 * MS)
        assert not stalls_in(recording, since=end)
    assert window.facts.stalls.sum[:3] == (1, 50 * MS, 60 * MS)
    assert [each[1:3] for each in window.markers] == [(start + 10 * MS, start + 60 * MS)]
    window.write(tmp_path / "p.pb.gz")
    said = stillframe("report", tmp_path / "p.pb.gz").stdout
    assert "  event loop stalls: 1 for at least 50 ms (longest 60 ms, with its time before this profile)\n" in said
    assert "blocked on sleep in nap (stalling.py:" in said and "endpoint=/checkout, task_name=order\n" in said


RUN = Stack(Frame("Handle._run", "/usr/lib/python3.12/asyncio/events.py", 88), None)
WORK = Stack(Frame("work", "/srv/app.py", 3), RUN)


def lengths_from(*batches):
    """Each batch lasts 250 ms at 100 Hz, and has rows of a time in ms, a stack, a state and when it was last seen."""
    finder = StallFinder()
    for number, rows in enumerate(batches):
        samples = [
            Sample(at * MS, 0, 0, 7, stack, (), None, [], None, None, 1, 0, state, False, 0, 0, 0, 5, seen * MS)
            for at, stack, state, seen in rows
        ]
        finder.take(Batch(250 * number * MS, 250 * (number + 1) * MS, 0, 0, 0, 0, 10 * MS, 1, 25, samples=samples))
    return [(each.end - each.start) // MS for each in finder.close()]


def test_only_what_the_ticks_prove_counts():
    assert lengths_from([(10, WORK, State.BLOCKED, 110)]) == []
    assert lengths_from([(10, WORK, State.BLOCKED, 111)]) == [101]
    assert lengths_from([(200, WORK, State.BLOCKED, 245)], [(200, WORK, State.BLOCKED, 410)]) == [210]


def test_asyncios_own_frame_between_two_steps_is_no_step():
    assert lengths_from([(at, RUN, State.WAITING_FOR_GIL, at + 10) for at in (0, 200, 220)]) == []
    assert lengths_from([(0, RUN, State.BLOCKED, 160)]) == [160]

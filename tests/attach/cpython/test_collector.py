"""Time in the garbage collector is under a frame of its own, in the right place, and on no other thread."""

import time

import pytest

from ci import programs
from stillframe import Profiler, Target
from stillframe.attach.cpython import runtime
from stillframe.attach.helper.wire import Settings
from stillframe.attach.process.procfs import Process
from stillframe.attach.reference.reader import Reader
from stillframe.sampler.sources.long_collections import LONG
from tests import chance
from tests.collecting import GC
from tests.harness import (
    Recorded,
    everyday,
    gather,
    interpreter,
    matrix,
    record,
    threads_by_name,
    wait_until,
    wait_until_parked,
)

EVERY_BUILD = [*programs.TARGETS, "musl"]
# The frames that run inside the collection, and the generation that is asked for. None lets an allocation set it off.
PARKED = [
    ("finalizer", None, ["park", "__del__"]),
    ("finalizer", 0, ["park", "__del__"]),
    ("finalizer", 2, ["park", "__del__"]),
    ("finalizer in C", 0, []),
    ("weakref", 1, ["park", "on_death"]),
    ("generator", 2, ["park", "generator"]),
    ("start callback", 1, ["park", "on_start", "wrapper"]),
    ("stop callback", 0, ["park", "on_stop"]),
]


def names(frames):
    return [frame.function.rpartition(".")[2] for frame in frames]


def by_both_engines(pid):
    """No thread's frames change, so the reference reader can do without the process in which it stops threads."""
    found = runtime.find_runtime(Process(pid))
    reference = Reader(found.process, [*vars(found.layout).items()], [], Settings()).look()
    return [{thread.name: thread for thread in each.threads} for each in (Target(pid).dump(), reference)]


@pytest.mark.parametrize("name", EVERY_BUILD)
def test_a_parked_collection_is_between_its_cause_and_its_finalizer_and_on_no_other_thread(start, name, scale):
    target = start(interpreter(name), "collecting.py")
    for kind, generation, inside in PARKED if scale(name in ("3.9", "3.12", "3.14t", "3.15"), True) else PARKED[:1]:
        wait_until_parked(target.pid, [target.ask(f"park_in({kind!r}, {generation})"), target.pid])
        for threads in by_both_engines(target.pid):
            collector = threads.pop("collector")
            assert names(collector.frames)[: len(inside) + 3] == [*inside, GC, "set_off", "collector"], kind
            assert collector.labels["gc_generation"] == str(generation or 0), kind
            assert names(threads["bystander"].frames)[0] == "spin"
            assert not any(GC in names(each.frames) or each.labels for each in threads.values()), kind
        target.ask("stop()")


def test_a_dump_keeps_labels_and_locals_beside_the_collection(start, engine):
    target = start(interpreter("3.12"), "collecting.py")
    wait_until_parked(target.pid, [target.ask("park_in('weakref', 1, spins=False)")])
    collector = threads_by_name(target.pid, "--engine", engine, "--locals", "--no-auto-labels")["collector"]
    assert collector["labels"] == {"tenant": "acme", "gc_generation": "1"}
    variables = [(frame["function"], [*frame.get("locals", ())]) for frame in collector["frames"][1:4]]
    assert variables == [("on_death", ["reference"]), (GC, []), ("set_off", ["generation"])]


@pytest.mark.parametrize("name", matrix(EVERY_BUILD, sampled=("3.11", "3.14t")))
def test_each_generation_has_the_share_that_the_programs_own_clock_gives(start, name, scale):
    target = start(interpreter(name), "collecting.py")
    with Profiler(target.pid, rate=1000, buffer=0, max_hold=10) as profiler:
        recording = profiler.start_recording(keep_totals=True)
        truth = target.ask(f"allocate({scale(1, 10)}, idle_threads=3)")
        profiler.pause()
        profile = Recorded.of(recording.profile())
    samples, total = profile.count("allocating"), profile.sum("cpu", "allocating")
    collecting = [each for each in profile.within("allocating") if GC in each.functions]
    assert sum(truth) > 0.2
    assert sum(each.time for each in collecting) / total == chance.share_near(sum(truth), samples, bias=0.03)
    for generation, share in enumerate(truth):
        found = profile.sum("cpu", "allocating", gc_generation=str(generation)) / total
        assert found == chance.share_near(share, samples, bias=0.02)


@pytest.mark.parametrize("mode", ["cpu", everyday("wall", when=False)])
@pytest.mark.parametrize("name", matrix(EVERY_BUILD, sampled=("3.9", "3.13")))
def test_a_thread_that_runs_while_finalizers_do_is_never_shown_collecting(start, name, mode, scale):
    target = start(interpreter(name), "collecting.py")
    target.ask("finalize_beside_a_spinner()")
    wanted = scale(150, 5000)
    profile = gather(target.pid, lambda seen: min(map(seen.count, ("spin", "__del__"))) > wanted, rate=1000, mode=mode)
    assert {each.labels["thread_name"] for each in profile.within(GC)} == {"finalizing"}
    assert not any("gc_generation" in each.labels for each in profile.samples if GC not in each.functions)
    assert {tuple(each.functions[:4]) for each in profile.within("__del__")} == {
        ("__del__", GC, "set_off", "finalizing")
    }


@pytest.mark.parametrize("name", matrix(["3.9", "3.11", "3.12", "3.14t", "3.15"], sampled=["3.12"]))
def test_a_fork_that_leaves_the_collector_behind_is_not_shown_collecting(start, name):
    """CPython's flag then stays set in the child for good."""
    target = start(interpreter(name), "collecting.py")
    wait_until_parked(target.pid, [target.ask("park_in('finalizer', 0, spins=False)")])
    child = target.ask("fork_and_spin()")
    assert not gather(child, lambda seen: seen.count("spin") > 20, rate=500).within(GC)


@pytest.mark.parametrize("name", matrix(programs.SERIES, sampled=["3.13"]))
def test_a_subinterpreters_collection_is_on_top_of_the_frames_that_entered_it(start, name):
    target = start(interpreter(name), "collecting.py")
    target.ask("collect_in_a_subinterpreter()")
    profile = gather(target.pid, lambda seen: seen.sum("samples", "inside", gc_generation="2") > 20, rate=500)
    stacks = {tuple(each.functions[:4]) for each in profile.within("inside") if GC in each.functions}
    assert stacks == {(GC, "inside", "<module>", "entering")}


def test_a_long_collection_is_marked_and_short_ones_in_a_row_are_not_joined(start):
    target = start(interpreter("3.12"), "collecting.py")
    with Profiler(target.pid, rate=500, max_hold=10) as profiler:
        recording = profiler.start_recording()
        truth = target.ask("collect_in_a_row(*[0.02] * 8, 0.3)")
        profiler.pause()
        markers = recording.profile().markers
    assert all(any(first <= each.start and each.end <= last for first, last in truth) for each in markers)
    assert all(each.end - each.start >= LONG for each in markers)
    name, first, _, payload = markers[-1]
    assert (name, first >= truth[-1][0]) == ("garbage collection", True)
    assert payload == {"generation": 1, "thread": "MainThread", "thread_id": target.pid, "pid": target.pid}


def test_a_collection_that_sleeps_is_one_marker_in_wall_mode_even_before_it_ends(start):
    target = start(interpreter("3.15"), "collecting.py")
    with Profiler(target.pid, mode="wall") as profiler:
        recording = profiler.start_recording()
        target.ask("park_in('finalizer', 2, spins=False)")
        wait_until(lambda: any(each.end - each.start > 6 * LONG for each in recording.profile().markers), "the marker")
        target.ask("stop()")
        ended = time.monotonic_ns()
        profiler.pause()
        (marker,) = recording.profile().markers
    assert marker.payload["thread"] == "collector" and marker.start + 6 * LONG < marker.end < ended + LONG


def test_a_collection_during_shutdown_is_under_the_shutdown():
    program = "import gc; gc.disable(); heap = [[] for _ in range(500_000)]; heap.append(heap); gc.enable()"
    profile = record("--rate", 1000, "--", interpreter("3.12"), "-c", program)
    assert [GC, "[interpreter shutdown]"] in [each.functions for each in profile.samples]


def test_a_collector_that_is_not_where_it_should_be_costs_only_its_frame(start, monkeypatch):
    target = start(interpreter("3.11"), "collecting.py")
    wait_until_parked(target.pid, [target.ask("park_in('finalizer', 2, spins=False)")])
    offsets_for, warnings = runtime.offsets_for, []

    def moved(*arguments):
        offsets = offsets_for(*arguments)
        return offsets | {"interp_gc": offsets["interp_gc"] + 8}

    monkeypatch.setattr(runtime, "offsets_for", moved)
    collector = Target(target.pid).dump(on_warning=warnings.append).threads[-1]
    assert (names(collector.frames)[:3], collector.labels) == (["park", "__del__", "set_off"], {"tenant": "acme"})
    assert warnings == [f"process {target.pid} has an unusual build of Python: garbage collections cannot be read"]

"""The kernel's CPU time is shared out whole, on made-up batches."""

from hypothesis import given
from hypothesis import strategies as st

from stillframe.attach.cpython.stacks import Frame, Stack
from stillframe.attach.helper.messages import Batch, Sample
from stillframe.attach.helper.wire import Drop, Mode, Role, State
from stillframe.attach.waits.found import Kind, Wait
from stillframe.sampler.sources.origin import Origin
from stillframe.sampler.sources.ticks import TickSource

MS = 1_000_000
MASTER = Origin(1)


def sample(function, tid=1, drop=Drop.KEPT):
    stack = Stack(Frame(function), None)
    return Sample(1, 0, 0, tid, stack, (), None, [], None, None, 1, 0, State.RUNNING, True, Role.PYTHON_THREAD, drop)


def batch(cpu, *samples, pid=1, reaped=0, ticks=25, **more):
    origin = MASTER if pid == 1 else Origin(pid, MASTER)
    origin.is_python = True
    return Batch(0, 250 * MS, 0, cpu * MS, 0, reaped * MS, 10 * MS, pid, ticks, samples=samples, **more), origin


def times(*rounds):
    source, found = TickSource(Mode.CPU), {}
    for each in [*(each for batches in rounds for each in source.weigh(batches, 0)), *source.write_off(0)]:
        found[each.stack.frame.function] = found.get(each.stack.frame.function, 0) + each.values[1]
    return {function: time / MS for function, time in found.items()}


def test_time_without_frames_is_start_up_until_the_script_itself_has_been_seen():
    origin, bare = Origin(1), sample("")._replace(stack=None)
    origin.is_interpreter = True

    def after(file):
        origin.stack_of(bare._replace(stack=Stack(Frame("<module>", file), None)))
        return origin.stack_of(bare).frame.function

    assert after("<frozen getpath>") == after("<frozen importlib._bootstrap>") == "[interpreter start-up]"
    assert after("script.py") == "[interpreter shutdown]"


def test_a_busy_thread_has_its_own_time_and_the_light_ones_share_the_rest():
    samples = [sample("busy")] * 10 + [sample("light", tid=2), sample("other", tid=3)]
    assert times([batch(250, *samples, threads_cpu={1: 200 * MS, 2: 11 * MS})]) == {
        "busy": 200,
        "light": 25,
        "other": 25,
    }


def test_the_time_of_a_busy_thread_or_process_with_no_sample_goes_to_no_other():
    assert times([batch(200, *[sample("a")] * 9, threads_cpu={2: 100 * MS})]) == {"a": 100, "[unsampled]": 100}
    assert times([batch(10, sample("a")), batch(60, pid=2)]) == {"a": 10, "[unsampled]": 60}


def test_the_children_that_were_caught_stand_for_those_that_were_too_brief():
    caught = batch(10, sample("job", tid=2), pid=2, is_last=True)
    assert times([batch(0, reaped=12), caught, batch(8, pid=3, is_last=True)]) == {"job": 30}


def test_a_light_load_waits_for_its_next_sample():
    assert times([batch(4)], [batch(4)], [batch(4, sample("a"))], [batch(3)]) == {"a": 12, "[unsampled]": 3}


def test_a_dropped_sample_takes_its_time_with_it():
    assert times([batch(40, *[sample("a")] * 3, sample("a", drop=Drop.TORN))]) == {"a": 30, "[unsampled]": 10}


def test_a_sample_never_stands_for_more_than_chance_explains():
    assert times([batch(250, sample("a"))]) == {"a": 90, "[unsampled]": 160}


def test_a_batch_in_which_the_helper_was_stalled_throughout_is_still_weighed():
    stalled, origin = batch(10, sample("a"), ticks=1)
    assert times([(stalled._replace(stalled=250 * MS), origin)])["a"] == 10


SAMPLES = st.builds(sample, st.sampled_from("ab"), st.integers(1, 3), st.sampled_from([Drop.KEPT, Drop.TORN]))
BATCHES = st.builds(
    lambda cpu, samples, **more: batch(cpu, *samples, **more),
    st.integers(0, 500),
    st.lists(SAMPLES, max_size=7),
    pid=st.integers(1, 3),
    reaped=st.integers(0, 50),
    ticks=st.integers(0, 30),
    is_last=st.booleans(),
    threads_cpu=st.dictionaries(st.integers(1, 3), st.integers(0, 300 * MS)),
)


@given(st.lists(st.lists(BATCHES, max_size=3, unique_by=lambda each: each[0].pid), max_size=5))
def test_every_nanosecond_is_given_once(rounds):
    source = TickSource(Mode.WALL)
    weighed = [*(each for batches in rounds for each in source.weigh(batches, 0)), *source.write_off(0)]
    assert min((each.values[2] for each in weighed), default=0) >= 0
    assert sum(each.values[2] for each in weighed) == sum(b.cpu + b.reaped for each in rounds for b, _ in each)


def test_the_time_that_idle_threads_missed_while_we_were_stalled_is_idle_too():
    asleep = sample("main")._replace(state=State.BLOCKED, ticks=10)
    samples = [asleep._replace(tid=tid, wait=Wait(Kind.LISTENER if tid > 1 else Kind.SLEEP)) for tid in (1, 2, 3)]
    made, origin = batch(0, *samples, ticks=10)
    weighted = TickSource(Mode.WALL).weigh([(made._replace(stalled=150 * MS), origin)], 0)
    missed = {dict(each.labels).get("waits_for"): each.values[1] for each in weighted if each.gap}
    assert missed == {None: 150 * MS, "work": 300 * MS}

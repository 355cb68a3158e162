"""Recordings over the ring, fed with made-up batches on a made-up clock."""

import gc
import tracemalloc
from collections import Counter

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from ci.made_records import MadeRecords
from stillframe.attach.cpython.stacks import Frame, Native, Stack
from stillframe.attach.helper.decode import Decoder
from stillframe.attach.helper.messages import Batch, Sample
from stillframe.attach.helper.wire import Drop, Mode
from stillframe.sampler.api.profile import Profile
from stillframe.sampler.model.data import ProfileData
from stillframe.sampler.model.strings import StringStore
from stillframe.sampler.record.recorder import Recorder
from stillframe.sampler.record.totals import MAX_LABEL_SETS, MAX_VALUES
from stillframe.sampler.sources.origin import Origin
from stillframe.sampler.sources.ticks import TickSource

ROOT = Stack(Frame("main", "m.py", 2, 1), None)
STACKS = [ROOT, *(Stack(Frame(f"f{n}", "m.py", n, 1), ROOT) for n in range(4))]


def in_native_code(n, function="deflate"):
    return Stack(Frame(function, "libz.so", native=Native(0x1000 + n, 0x1000, 0x90000, 0, "c0ffee")), ROOT)


class Rig:
    def __init__(self, capacity):
        self.source, self.now = TickSource(Mode.GIL), 1000
        self.recorder = Recorder(ProfileData(self.source.value_types), capacity, rate=100)

    def feed(self, *contents):
        """A batch with a tick for each stack, labels and drop. Each weighs 10."""
        start, self.now = self.now, self.now + 10 * len(contents)
        samples = [
            Sample(start + 10 * n, 0, 0, 7, stack, labels, None, [], None, None, 1, 0, 0, True, 0, drop)
            for n, (stack, labels, drop) in enumerate(contents)
        ]
        self.take(Batch(start, self.now, 0, 0, 0, 0, 10, 1, len(samples), samples=samples))
        return samples

    def take(self, batch):
        self.recorder.take([batch], self.source.weigh([(batch, Origin(1))], 0))

    def profile(self, span, **window):
        return Profile._of(self.recorder.profile(span, self.now, **window))


class RecorderMachine(RuleBasedStateMachine):
    """The model is a list of everything that happened."""

    @initialize(capacity=st.sampled_from([0, 2000, 6000, 10**6]))
    def begin(self, capacity):
        self.rig, self.capacity = Rig(capacity), capacity
        self.spans, self.samples, self.markers = {}, [], []

    @rule(keep_totals=st.booleans())
    def start_recording(self, keep_totals):
        self.spans[self.rig.recorder.open(self.rig.now, keep_totals)] = keep_totals

    @precondition(lambda self: self.spans)
    @rule(index=st.integers(0, 9))
    def stop_recording(self, index):
        span = [*self.spans][index % len(self.spans)]
        self.rig.recorder.close(span)
        del self.spans[span]

    @rule(contents=st.lists(st.tuples(st.integers(0, 4), st.integers(0, 6), st.integers(0, 5)), max_size=8))
    def sample(self, contents):
        made = [(STACKS[stack], (("k", f"v{n}"),), Drop.KEPT if kept else Drop.TORN) for stack, n, kept in contents]
        self.samples += self.rig.feed(*made)

    @rule(age=st.sampled_from([0, 0, 25]))
    def mark(self, age):
        self.markers.append((f"m{len(self.markers)}", self.rig.now - age))
        self.rig.recorder.mark(*self.markers[-1], None, "{}")
        self.rig.now += 1

    @invariant()
    def each_recording_has_exactly_its_own_span_or_says_otherwise(self):
        for span, keep_totals in self.spans.items():
            profile = self.rig.profile(span)
            all_own = [each for each in self.samples if each.time >= span.start]
            own = [(each.time, tuple(each.stack), each.labels[0][1]) for each in all_own if not each.drop]
            markers = {marker for marker in self.markers if marker[1] >= span.start}
            samples = [each for each in profile.samples() if each.values[0]]
            timed = [(each.timestamp, each.stack, each.labels["k"]) for each in samples if each.timestamp]
            assert timed == own[len(own) - len(timed) :]
            found = {marker[:2] for marker in profile.markers}
            assert found <= markers and not (profile.lost_start and (keep_totals or self.capacity == 10**6))
            if profile.lost_start:
                assert any(line.startswith("start lost") for line in profile.comments)
                assert profile.facts.taken == len(timed)
                continue
            sums = Counter()
            for each in samples:
                sums[each.stack, each.labels["k"]] += each.values[0]
            assert sums == Counter(each[1:] for each in own)
            assert profile.total == 10 * len(all_own)
            assert f"samples: {len(own)} taken, {len(all_own) - len(own)} dropped" in profile.comments
            assert found == markers or "markers: the buffer was full, so the oldest are missing" in profile.comments

    @invariant()
    def the_ring_keeps_to_its_size_and_is_empty_when_nobody_records(self):
        ring = self.rig.recorder.ring
        assert 0 <= ring.size <= self.capacity
        assert self.spans or (ring.size, len(ring.strings)) == (0, 0)


TestRecordingsAgainstAModel = RecorderMachine.TestCase
TestRecordingsAgainstAModel.settings = settings(max_examples=50)


def test_a_window_has_its_own_samples_and_counts():
    rig = Rig(10**6)
    span = rig.recorder.open(rig.now, keep_totals=True)
    rig.feed(*[(ROOT, (), Drop.TORN if n % 4 == 0 else Drop.KEPT) for n in range(20)])
    window = rig.profile(span, since=1050, until=1100)
    assert [each.timestamp for each in window.samples() if each.values[0]] == [1050, 1060, 1070, 1090]
    assert (window.duration, window.facts.taken, window.facts.drops) == (50, 4, {"torn": 1})


@pytest.fixture
def traced():
    tracemalloc.start()
    yield lambda: tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()


@pytest.mark.parametrize("ever_new", ["nothing", "trace ids", "code", "addresses"])
def test_the_rings_size_is_the_memory_that_it_takes(traced, ever_new):
    rig, capacity = Rig(3 << 20), 3 << 20
    rig.now <<= 40
    rig.recorder.open(rig.now, keep_totals=False)
    stack_for = {"code": lambda n: Stack(Frame(f"made{n}", f"file{n}", n, n), ROOT), "addresses": in_native_code}
    before = traced()
    for first in range(0, 16_000, 100):
        rig.feed(
            *(
                (
                    stack_for.get(ever_new, lambda _: ROOT)(n),
                    (("endpoint", "/a"), ("trace_id", f"{n * (ever_new == 'trace ids'):032x}")),
                    Drop.KEPT,
                )
                for n in range(first, first + 100)
            )
        )
    rig.source.reset()
    gc.collect()  # this empties the free lists, in which Python 3.11 strands 400 KB of the tuples that made the samples
    assert 0.97 * capacity < rig.recorder.ring.size <= capacity
    assert 0.6 * capacity < traced() - before < 1.1 * capacity


def test_memory_stays_flat_under_ever_new_trace_ids_and_code(traced):
    """From the wire on, so that the code cache is counted too."""
    rig, made, code_strings = Rig(200_000), MadeRecords(), StringStore()
    decoder, peaks = Decoder(code_strings), []
    rig.recorder.open(0, keep_totals=False)
    for round_ in range(4):
        tracemalloc.reset_peak()
        for first in range(3400 * round_, 3400 * (round_ + 1), 100):
            for ((batch,),) in decoder.feed(made.round(first, 100) + (b"" if first % 1700 else made.reset())):
                rig.take(batch)
        peaks.append(tracemalloc.get_traced_memory()[1])
    assert rig.recorder.tally.taken == 13_600 and 1000 < len(code_strings) < 1700
    assert peaks[-1] < 1.1 * peaks[1]


def test_totals_follow_distinct_stacks_and_labels_not_samples(traced):
    rig = Rig(0)
    span = rig.recorder.open(0, keep_totals=True)

    def add(batches):
        for _ in range(batches):
            rig.feed(*((STACKS[n % 5], (("k", str(n % 10)),), Drop.KEPT) for n in range(200)))
        return traced()

    early, late = add(20), add(230)
    assert late - early < 20_000
    profile = rig.profile(span)
    assert (len([*profile.samples()]), profile.total, profile.lost_start) == (10, 500_000, False)


@pytest.mark.parametrize("capacity", [0, 100_000])
def test_past_the_limit_the_heaviest_traces_of_the_whole_recording_are_kept(scale, capacity):
    """Among traces of one tick, every thousandth has ten. 250 endpoints stay exact."""
    rig, count = Rig(capacity), scale(45, 1000)
    span = rig.recorder.open(0, keep_totals=True)
    for first in range(0, 1000 * count, 1000):
        labels = [(("trace_id", f"{n:032x}"), ("endpoint", f"/{n % 250}")) for n in range(first, first + 1000)]
        rig.feed(*((ROOT, each, Drop.KEPT) for each in labels[:1] * 9 + labels))
    profile = rig.profile(span)
    assert sum(each.timestamp is None for each in profile.samples()) <= MAX_LABEL_SETS
    assert "labels: too many, so some values are [other] for trace_id" in profile.comments
    by_trace, by_endpoint = Counter(), Counter()
    for each in profile.samples():
        by_trace[each.labels["trace_id"]] += each.values[1]
        by_endpoint[each.labels["endpoint"]] += each.values[1]
    assert {by_trace[f"{n:032x}"] for n in range(0, 1000 * count, 1000)} == {100}
    assert by_endpoint == {f"/{n}": (40 + 90 * (n == 0)) * count for n in range(250)}


@pytest.mark.parametrize("values", [MAX_VALUES, 3 * MAX_VALUES])
def test_a_users_label_is_exact_up_to_ten_thousand_values_and_then_keeps_its_heaviest(values):
    rig = Rig(0)
    span = rig.recorder.open(0, keep_totals=True)
    for state in "abc":
        users = [*range(values), *[values - 1] * 5] if state == "a" or values == MAX_VALUES else []
        rig.feed(*((ROOT, (("user", str(n)), ("kind", state)), Drop.KEPT) for n in users))
    profile = rig.profile(span)
    users = Counter()
    for each in profile.samples():
        users[each.labels["user"]] += each.values[0]
    assert ("[other]" in users) == (values > MAX_VALUES) and MAX_VALUES <= len(users) < 2.5 * MAX_VALUES
    assert users[str(values - 1)] == (18 if values == MAX_VALUES else 6)


@pytest.mark.parametrize("capacity", [0, 5000])
def test_totals_keep_native_addresses_up_to_a_limit_and_then_only_functions(capacity, monkeypatch):
    monkeypatch.setattr("stillframe.sampler.record.totals.MAX_ADDRESSES", 100)
    rig, names = Rig(capacity), ["deflate", "libz.so+0x1000"]
    span = rig.recorder.open(rig.now, keep_totals=True)
    stacks = [in_native_code(1 + n, names[n % 2]) for n in range(1000)]
    rig.feed(*((stack, (), Drop.KEPT) for stack in stacks))
    counts = {each.stack[0]: each.values[0] for each in rig.profile(span).samples()}
    assert all(counts[each.frame] == 1 for each in stacks[:100]) and (stacks[-1].frame in counts) == bool(capacity)
    assert len(counts) < 120 and sum(counts.values()) == 1000
    rest = {frame.function: frame.native.address for frame, count in counts.items() if count > 1}
    assert rest == {"deflate": 0, "libz.so+0x1000": 0x1000}

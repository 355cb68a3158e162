"""Managed strings: what ids save, and that memory stays flat when no string ever comes again."""

import random
import time
from collections.abc import Iterator

import psutil

from ci.bench.tables import print_table, spread
from ci.made_records import MadeRecords
from stillframe import Profile, StringStore
from stillframe.attach.helper import wire
from stillframe.attach.helper.decode import Decoder
from stillframe.sampler.model.data import ProfileData
from stillframe.sampler.record.recorder import Recorder
from stillframe.sampler.sources.origin import Origin
from stillframe.sampler.sources.ticks import TickSource

LIVE, DEPTH, FUNCTIONS, WRITES = 5000, 16, 2000, 5


def _rewriting(rounds: int) -> Iterator[tuple[str, str]]:
    """A live set of samples, as a heap profile has, is made into a new profile again and again."""
    chosen, store = random.Random(1), StringStore()
    frames = [(f"Service{n}.handle_request", f"/srv/shop/services/module_{n // 20}.py", n) for n in range(FUNCTIONS)]
    plain = [chosen.choices(frames, k=DEPTH) for _ in range(LIVE)]
    ids = [[(*store.intern_all(frame[:2]), frame[2]) for frame in stack] for stack in plain]
    encoded = [[(function.encode(), file.encode(), line) for function, file, line in stack] for stack in plain]
    ways = {
        "ids": lambda profile: [profile.add_ids(store, stack) for stack in ids],
        "plain strings that are kept": lambda profile: [profile.add(stack) for stack in plain],
        "plain strings, decoded each time": lambda profile: [
            profile.add([(function.decode(), file.decode(), line) for function, file, line in stack])
            for stack in encoded
        ],
    }
    times: dict[str, list[float]] = {name: [] for name in ways}
    for _ in range(rounds * WRITES):
        for name, fill in ways.items():
            began = time.process_time()
            fill(Profile())
            times[name].append(1000 * (time.process_time() - began))
    return ((name, spread(each, 0)) for name, each in times.items())


def _memory() -> Iterator[tuple[str, str]]:
    """From the helper's records on, into a flight recorder of the default size."""
    source, made, decoder = TickSource(wire.Mode.WALL), MadeRecords(), Decoder(StringStore())
    recorder = Recorder(ProfileData(source.value_types), 32 << 20)
    recorder.open(0, keep_totals=False)
    for first in range(0, 1_000_000, 250):
        for (batches,) in decoder.feed(made.round(first, 250) + (b"" if first % 10_000 else made.reset())):
            recorder.take(batches, source.weigh([(batches[0], Origin(1))], 0))
        if (first + 250) % 250_000 == 0:
            yield f"{first + 250:,}", f"{psutil.Process().memory_info().rss / 1e6:.0f}"


def report(rounds: int, seconds: int) -> None:
    print_table("Samples with a new trace id and a new code object each", ("samples", "memory, MB"), _memory())
    print_table(f"Filling a profile with {LIVE:,} stacks of {DEPTH} frames", ("by", "ms"), _rewriting(rounds))

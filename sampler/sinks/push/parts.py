"""Splits a profile into uploads that are small enough for a backend."""

from collections.abc import Iterator
from typing import NamedTuple

from stillframe.sampler.formats.pprof import write
from stillframe.sampler.model.data import ProfileData
from stillframe.sampler.model.transform import Copier


class Part(NamedTuple):
    profile: ProfileData
    data: bytes  # the same, as gzipped pprof


def in_parts(profile: ProfileData, max_samples: int, max_bytes: int, step: int = 0) -> Iterator[Part]:
    """The limit on bytes holds before compression. Each part starts `step` nanoseconds after the one before."""
    samples, start = [*profile.totals.items()], profile.start_time
    pending = [samples[at : at + max_samples] for at in range(0, len(samples), max_samples)]
    while pending:
        chosen, part = pending.pop(), profile
        if len(chosen) < len(samples):
            copier = Copier(profile, part := profile.without_samples())
            part.start_time = start
            for (stack, label_set), values in chosen:
                part.add(copier.stack(stack), copier.label_set(label_set), values)
        data = write.encode(part)
        size = int.from_bytes(data[-4:], "little")  # gzip ends in the unpacked size
        if size > max_bytes and len(chosen) > 1:
            length = -(-len(chosen) // (size // max_bytes + 1))
            pending += [chosen[at : at + length] for at in range(0, len(chosen), length)]
        else:
            yield Part(part, data)
            start += step

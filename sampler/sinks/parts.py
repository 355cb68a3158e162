"""Splits a profile into uploads that a backend takes."""

from collections.abc import Iterator

from sampler.formats import pprof
from sampler.model import ProfileData
from sampler.transform import Copier


def in_parts(profile: ProfileData, max_samples: int, max_bytes: int) -> Iterator[bytes]:
    """Gzipped pprof. The limit on bytes holds before compression."""
    samples = [*profile.totals.items()]
    pending = [samples[at : at + max_samples] for at in range(0, len(samples), max_samples)]
    while pending:
        part, copier = pending.pop(), Copier(profile, profile.without_samples())
        for (stack, label_set), values in part:
            copier.target.add(copier.stack(stack), copier.label_set(label_set), values)
        data = pprof.encode(copier.target)
        if int.from_bytes(data[-4:], "little") > max_bytes and len(part) > 1:  # gzip ends in the unpacked size
            pending += part[: len(part) // 2], part[len(part) // 2 :]
        else:
            yield data

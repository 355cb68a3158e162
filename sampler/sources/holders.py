"""From what a search for holders has found to a profile, in which each path is a stack."""

from typing import NamedTuple

from stillframe.attach.holders.search import Found
from stillframe.sampler import __version__
from stillframe.sampler.model.data import Block, ProfileData
from stillframe.sampler.model.facts import Facts, Method
from stillframe.sampler.model.holders import VALUE_TYPES, Held, sum_of
from stillframe.sampler.model.reach import Reach


class Footprint(NamedTuple):
    """A process's memory by the kernel's count, in bytes."""

    anonymous: int  # with what is swapped out
    resident: int | None = None  # a core file has none of these
    peak: int | None = None
    mapped: int = 0


def profile_of(found: Found, footprint: Footprint, labels: dict[str, str]) -> ProfileData:
    profile, stacks = ProfileData(VALUE_TYPES), list[int]()
    label_set = profile.label_set(labels.items())
    for each in found.paths:
        stack = stacks[each.parent] if each.parent >= 0 else 0
        for text, file in each.steps:
            stack = profile.call(stack, text, file, 0, 0)
        stacks.append(stack)
        if values := [round(each.objects), round(each.bytes)] * (each.bytes > 0):
            profile.add(stack, label_set, values)
            lots = enumerate(map(round, each.lots))
            profile.blocks += (Block(stack, label_set, lot, size, size) for lot, size in lots if size)
    outcome = found.outcome
    reach = Reach(
        reached=profile.total(),
        error=round(sum_of(Held(lots=each.lots) for each in found.paths).error),
        padding=round(outcome.padding),
        mapped=footprint.mapped,
        dumped=footprint.anonymous if footprint.resident is None else 0,
        processes=1,
        objects=round(outcome.objects),
        objects_read=outcome.objects_read,
        is_sampled=bool(outcome.has_sampled),
        shared=round(outcome.shared_bytes),
        smallest=found.smallest,
        changed=round(outcome.changed),
        unopened=round(outcome.unopened),
        is_out_of_time=bool(outcome.is_over),
        is_coarse=bool(outcome.is_coarse),
    )
    methods = (Method(__version__, "holders"),)
    profile.facts = Facts(methods, resident=footprint.resident, peak_resident=footprint.peak, reach=reach)
    return profile

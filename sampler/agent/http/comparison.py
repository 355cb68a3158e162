"""The page of a diff between a view's two ranges."""

from stillframe.sampler.agent.http.history import View
from stillframe.sampler.agent.http.reading import without_requests
from stillframe.sampler.formats.html import Surround, encode_changes
from stillframe.sampler.model.comparison.changes import Comparison, Side
from stillframe.sampler.model.comparison.heading import TOGETHER, Heading, side_to_fold
from stillframe.sampler.model.comparison.noise import are_one_heap
from stillframe.sampler.model.comparison.overlay import overlay
from stillframe.sampler.model.comparison.scaling import scaling_of
from stillframe.sampler.model.conditions import Conditions
from stillframe.sampler.model.merging import require_same_types
from stillframe.sampler.model.transform import without_native


def page_of(view: View, surround: Surround | None = None) -> bytes:
    after, before = map(without_requests, view.profiles)  # no request is on both sides
    names = [str(each.window) for each in reversed(view.sides)]
    require_same_types([before, after], names)
    if (folded := side_to_fold(before, after)) is not None:
        before, after = without_native(before), without_native(after)
    scaling = scaling_of(before, after, (before.total(), after.total()), "auto")
    is_pair = scaling.factor == 1 and are_one_heap(before, after)
    choice = "auto" if after.is_live else scaling.basis  # with "auto", it would advise on a flag of `diff`
    heading = Heading(names, [before, after], Conditions(), scaling, choice, is_pair, folded)
    both, changes = overlay(before, after, scaling.factor, [])
    moved_together = Comparison(Side([before], []), Side([after], []), scaling.factor).overall.moved_together
    remarks = [f"Everything in the profile {TOGETHER}."] * moved_together
    return encode_changes(both, changes, [*heading.lines(), *remarks, *([] if surround else view.notes)], surround)

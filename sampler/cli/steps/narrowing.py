"""Applies --app and --callers, and says so if they find nothing."""

from collections.abc import Iterable

from stillframe.sampler.cli.display import console
from stillframe.sampler.cli.steps.inputs import some
from stillframe.sampler.errors import ProfileError
from stillframe.sampler.model.analysis import Focus, Function
from stillframe.sampler.model.application import without_libraries
from stillframe.sampler.model.data import ProfileData
from stillframe.sampler.model.frames import Category
from stillframe.sampler.model.holders import is_holders
from stillframe.sampler.model.text import shortened


def folded(profile: ProfileData, is_wanted: bool) -> ProfileData:
    if is_wanted and is_holders(profile):
        raise ProfileError("holders are paths through objects, and have no frames to fold. Leave out --app.")
    return without_libraries(profile) if is_wanted else profile


def check_found(functions: Iterable[Function], is_folded: bool, focus: Focus | None) -> None:
    """`functions` are all that the chosen samples have."""
    functions = {*functions} if is_folded or focus else set()
    if focus and not any(each in focus for each in functions):
        raise ProfileError(_not_found(focus, {each.name for each in functions}, is_folded))
    categories = {each.category for each in functions}
    if is_folded and categories and Category.APPLICATION not in categories:
        console.warn(
            "no frame here is the application's, so --app shows only libraries. Code that is installed in "
            "site-packages counts as a library: leave out --app to see its functions."
        )


def _not_found(focus: Focus, names: set[str], is_folded: bool) -> str:
    from difflib import get_close_matches

    wanted = focus.name.lower()
    by_end = {name.rpartition(".")[2].lower(): name for name in sorted(names)}
    alike = [by_end[each] for each in get_close_matches(wanted.rpartition(".")[2], by_end, cutoff=0.75)]
    alike += sorted(name for name in names if wanted in name.lower() and name not in alike)
    remedy = f"Those with similar names are {some(alike)}" if alike else "Run this without --callers to see the names"
    hidden = " --app leaves out the functions of libraries." * is_folded
    return f"none of the chosen samples has the function {shortened(focus.text)} of --callers.{hidden} {remedy}."

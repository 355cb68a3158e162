"""A profile as the application's author sees it: a library's time counts as the line that called the library."""

from stillframe.sampler.model.data import ProfileData
from stillframe.sampler.model.frames import NO_PYTHON, Category, category_of, is_foreign, library_of
from stillframe.sampler.model.transform import restacked

# What is under one of these counts as it. A collection is no cost of the line that happened to set it off.
_HOSTS = Category.APPLICATION, Category.COLLECTOR


def categories_of(profile: ProfileData) -> list[Category]:
    """Of each location."""
    strings = profile.strings
    return [category_of(strings[at.function], strings[at.file], bool(at.native)) for at in profile.locations]


def application_share(profile: ProfileData) -> float:
    """The part of the profile whose stacks have a frame of the application."""
    categories, has_own = categories_of(profile), [False]
    for caller, location in profile.stacks[1:]:
        has_own.append(has_own[caller] or categories[location] == Category.APPLICATION)
    own = sum(values[profile.main] for (stack, _), values in profile.totals.items() if has_own[stack])
    return own / (profile.total() or 1)


def without_libraries(source: ProfileData) -> ProfileData:
    """Leaves out the frames of packages, of the standard library and of native code. Where the application called
    none of them, one frame such as `[library: gunicorn]` stands for them, and names the innermost package."""
    target, strings, categories = source.copy(), source.strings, categories_of(source)
    libraries = [
        _stand_in(target, strings[at.file], category) if is_foreign(category, strings[at.file]) else 0
        for at, category in zip(source.locations, categories, strict=True)
    ]
    # For each stack: its frames that stay, the frame whose library names it, and whether it has a host.
    kept, naming, is_hosted, homes = [0], [0], [False], [0]
    for caller, location in source.stacks[1:]:
        stack, named, category = kept[caller], naming[caller], categories[location]
        if not libraries[location]:
            above = stack if category == Category.APPLICATION else homes[caller]
            stack, named = target.stacks.intern((above, location)), 0
        elif not is_hosted[caller] and (not named or category <= categories[named]):
            named = location
        kept.append(stack)
        naming.append(named)
        is_hosted.append(is_hosted[caller] or category in _HOSTS)
        homes.append(target.stacks.intern((stack, libraries[named])) if named else stack)
    return restacked(source, target, homes)


def _stand_in(profile: ProfileData, file: str, category: Category) -> int:
    name = NO_PYTHON if category == Category.NATIVE else f"[library: {library_of(file)}]"
    return profile.location(name, "", 0, 0)

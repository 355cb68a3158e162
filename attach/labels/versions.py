"""Finds which release of a library a target runs, in order to say why that gives no labels."""

import os
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress

from stillframe.attach.cpython.limits import MAX_NAME
from stillframe.attach.cpython.modules import Modules
from stillframe.attach.cpython.objects.core import Flag, Objects
from stillframe.attach.cpython.objects.instances import attribute
from stillframe.attach.cpython.runtime import Runtime
from stillframe.attach.errors import AttachError
from stillframe.attach.labels.plans import Package, Plan
from stillframe.attach.process.memory import Snapshot
from stillframe.attach.process.view import ProcessView

_VERSION = r"[0-9]{1,9}\.[0-9][\w.+]{0,40}"
CHECK_THE_PATH = "Check each name, that none is a property, and that the path ends at a str or a number."
_MAX_ASKED = 4  # processes


def packages_of(plans: Iterable[Plan]) -> dict[str, Package]:
    return {plan.package.name: plan.package for plan in plans if plan.package}


def imported(runtime: Runtime[ProcessView], packages: Collection[Package]) -> dict[Package, str]:
    """Those of the libraries that the target has imported, each with its version, which is empty if unknown."""
    modules = Modules(runtime, also={name for each in packages for name in (each.module, _top_module(each))})
    modules.news()
    found = dict.fromkeys((each for each in packages if each.module in modules.loaded), "")
    for package in found:
        with suppress(AttachError, OSError, ValueError):  # the last is for a NUL in a path
            found[package] = _version(runtime, package, modules.loaded)
    return found


def warnings_of_misfits(
    misread: Collection[tuple[str, str]], plans: Iterable[Plan], runtimes: Sequence[Runtime[ProcessView]]
) -> Iterator[str]:
    """One warning for each source. `misread` has pairs of a source's name and a label."""
    if not misread:
        return
    packages = [each for name, each in packages_of(plans).items() if name in dict(misread)]
    versions: dict[Package, str] = {}
    for runtime in runtimes[-_MAX_ASKED:]:  # a server's first process may not import the application
        with suppress(AttachError):
            versions |= imported(runtime, packages)
    for package in packages:
        labels = " or ".join(sorted(label for name, label in misread if name == package.name))
        version = versions.get(package, "")
        subject = f"{package.name} {version}" if version else f"this version of {package.name}"
        yield f"{subject if package.newest or version else package.name} gives no {labels}: {why_not(package, version)}"


def why_not(package: Package, version: str) -> str:
    """The cause and the remedy for rules that do not fit. Only the user's own source has no tested versions."""
    usual = "Use --label or profile_labels instead, or look for a newer stillframe." if package.newest else ""
    cause = f"its objects do not fit the paths of its rules{untested(package, version, ', and it is ')}"
    return f"{cause}. {package.remedy or usual or CHECK_THE_PATH}"


def untested(package: Package, version: str, lead: str) -> str:
    """`lead`, and how the version lies outside the tested ones; or nothing if it does not."""
    own, oldest, newest = ([int(n) for n in re.findall(r"\d+", x)] for x in (version, package.oldest, package.newest))
    if own and own < oldest:
        return f"{lead}older than {package.oldest}, the oldest that is tested"
    return f"{lead}newer than {package.newest}, the newest that is tested" * bool(
        newest and own[: len(newest)] > newest
    )


def _top_module(package: Package) -> str:
    return package.module.partition(".")[0]


def _version(runtime: Runtime[ProcessView], package: Package, loaded: dict[str, int]) -> str:
    """What the package says of itself comes first, as the files may have been upgraded since they were imported."""
    objects = Objects(Snapshot(runtime.process.memory()), runtime.layout)

    def text(module: str, name: str) -> str:
        value = loaded.get(module) and attribute(objects, loaded[module], name)
        return objects.text(value, MAX_NAME) if value and objects.is_a(value, Flag.STR) else ""

    for name in "__version__", "VERSION", "version":
        if re.fullmatch(_VERSION, version := text(_top_module(package), name)):
            return version
    directory = text(package.module, "__file__").removesuffix("/__init__.py")
    for _ in package.module.split("."):
        directory = os.path.dirname(directory)
    stem = "[-_.]".join(map(re.escape, re.split("[-_.]+", package.distribution)))
    pattern = re.compile(rf"{stem}-({_VERSION})\.dist-info", re.IGNORECASE)
    found = [each[1] for each in map(pattern.fullmatch, runtime.process.list_directory(directory)) if each]
    return found[0] if len(found) == 1 else ""

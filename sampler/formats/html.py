"""One self-contained page. Its script and style are the files in page/, and its data is one JSON object."""

import base64
import hashlib
import json
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path
from string import Template
from typing import Any, NamedTuple

from stillframe.sampler.formats.html_time import causes_of, timeline_of
from stillframe.sampler.model import transform
from stillframe.sampler.model.comments import alarms_of, comments_of
from stillframe.sampler.model.comparison.noise import NOISE
from stillframe.sampler.model.data import ProfileData, Table
from stillframe.sampler.model.frames import (
    NO_FRAMES,
    NO_PYTHON,
    Category,
    category_of,
    file_names,
    is_foreign,
    library_of,
)
from stillframe.sampler.model.idle import idle_label_sets
from stillframe.sampler.model.native import abbreviated, library_name
from stillframe.sampler.model.text import elided, printable
from stillframe.sampler.model.units import base_of

_SOURCES = Path(__file__).with_name("page")
_SCRIPTS = (
    "text",
    "profile",
    "state",
    "model",
    "tree",
    "flame",
    "labels",
    "tables",
    "details",
    "splits",
    "timeline",
    "memory",
    "main",
)
_NATIVE_WIDTH = 60


class Surround(NamedTuple):
    """What a server puts above a profile. Its script runs after the page's, and finds `data` in `data.surround`."""

    markup: str
    style: str
    script: str
    data: Mapping[str, Any]


def encode(profile: ProfileData, surround: Surround | None = None) -> bytes:
    profile = transform.without_addresses(profile)
    untimed, main = profile.untimed(), profile.main
    keys = [*untimed, *((each.stack, each.label_set) for each in profile.timeline)]
    weights = [*(values[main] for values in untimed.values()), *(each.values[main] for each in profile.timeline)]
    data = _data(profile, keys, weights, comments_of(profile.facts))
    data["idle"] = sorted(idle_label_sets(profile))
    data["caveats"] = [*map(printable, alarms_of(profile.facts))]
    data["facts"] = profile.facts.as_json()
    data["waits"] = causes_of(profile)
    if profile.timeline:
        data["timeline"] = timeline_of(profile, first=len(untimed))
    return _page(data, surround)


def encode_changes(
    profile: ProfileData,
    changes: Mapping[tuple[int, int], Sequence[float]],
    comments: Sequence[str],
    surround: Surround | None = None,
) -> bytes:
    """The page of a diff. `changes` has [before, after, variance] for each of the profile's stacks and label sets."""
    data = _data(profile, changes, [round((before + after) / 2, 3) for before, after, _ in changes.values()], comments)
    data["change"] = [round(after - before, 3) for before, after, _ in changes.values()]
    data["variance"] = [float(f"{variance:.4g}") for _, _, variance in changes.values()]
    return _page(data | {"noise": NOISE, "started": None}, surround)


def _data(
    profile: ProfileData, keys: Iterable[tuple[int, int]], weights: Sequence[float], comments: Sequence[str]
) -> dict[str, Any]:
    strings, functions = [*map(printable, profile.strings), NO_FRAMES], Table((len(profile.strings), 0, False))
    locations = [
        (functions.intern((each.function, each.file, bool(each.native))), each.line) for each in profile.locations
    ]
    locations[0], no_python = (0, 0), None
    if any(category_of(strings[name], strings[file], flag) == Category.NATIVE for name, file, flag in functions):
        place = functions.intern((profile.strings.numbers.get(NO_PYTHON, len(strings)), 0, False)), 0
        strings.append(NO_PYTHON)
        locations.append(place)
        no_python = locations.index(place)
    name, unit = profile.value_types[profile.main]
    is_moment = profile.is_live and not name.startswith("peak_")  # what is live is known for the end of its time
    started = datetime.fromtimestamp((profile.start_time + profile.duration * is_moment) // 10**9, UTC)
    return {
        "type": printable(name),
        "unit": printable(base_of(unit)[0]),
        "factor": base_of(unit)[1],
        "started": f"{started:%Y-%m-%d %H:%M:%S} UTC" if profile.start_time else None,
        "isMoment": is_moment,
        "duration": profile.duration,
        "comments": [*map(printable, comments)],
        "strings": strings,
        "functions": _functions(strings, functions),
        "sources": _sources(profile, functions),
        "locations": locations,
        "noPython": no_python,  # a location, if there are native frames to fold
        # A caller is given by how far back it is, which is mostly 1 and so keeps the JSON short.
        "callers": [number - caller for number, (caller, _) in enumerate(profile.stacks)],
        "places": [location for _, location in profile.stacks],
        "labelSets": [[string for pair in labels for string in pair] for labels in profile.label_sets],
        "stacks": [stack for stack, _ in keys],
        "labels": [label_set for _, label_set in keys],
        "weights": weights,
    }


def _functions(strings: list[str], functions: Sequence[tuple[int, int, bool]]) -> list[tuple[object, ...]]:
    """For each: its name and file, its category, both names as they are shown, and its library if it is a library's."""
    places = file_names({strings[file] for _, file, is_native in functions if not is_native})
    rows: list[tuple[object, ...]] = []
    for name, file, is_native in functions:
        text, path = strings[name], strings[file]
        category = category_of(text, path, is_native)
        short = abbreviated(text, _NATIVE_WIDTH) if is_native else elided(text)
        place = elided(library_name(path) if is_native else places[path])
        library = elided(library_of(path)) if is_foreign(category, path) and category != Category.NATIVE else None
        rows.append((name, file, category.value, short if short != text else None, place, library))
    return rows


def _sources(profile: ProfileData, functions: Table[tuple[int, int, bool]]) -> dict[int, list[tuple[int, str]]]:
    """The numbered lines of each function that has source, by the function's number."""
    number_of = profile.strings.numbers.get
    return {
        number: [(line, printable(text.expandtabs())) for line, text in sorted(lines.items())]
        for (name, file), lines in profile.sources.items()
        if (number := functions.numbers.get((number_of(name, 0), number_of(file, 0), False)))
    }


def _page(data: dict[str, Any], surround: Surround | None) -> bytes:
    def source(name: str) -> str:
        return (_SOURCES / name).read_text("utf-8")

    def sha256(text: str) -> str:
        return base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()

    style, script = source("page.css"), "\n".join(source(f"{name}.js") for name in _SCRIPTS)
    markup, policy = "", ""
    if surround:
        markup, policy, data = surround.markup, "; connect-src 'self'", data | {"surround": surround.data}
        style, script = f"{style}\n{surround.style}", f"{script}\n{surround.script}"
    # With no `<` in it, the data can neither end its element nor open a comment.
    text = json.dumps(data, separators=(",", ":")).replace("<", r"\u003c")
    parts = {"style": style, "script": script, "style_hash": sha256(style), "script_hash": sha256(script)}
    return Template(source("page.html")).substitute(parts, data=text, surround=markup, policy=policy).encode()

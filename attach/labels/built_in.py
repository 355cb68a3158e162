"""The built-in sources, which are the TOML files in libraries/.

Parsing them would add a fifth to the time of a dump. So the build saves the result, which serves for as long as the
files and their parser are unchanged.
"""

import json
import os
import zlib
from contextlib import suppress
from functools import cache
from typing import Any

from stillframe.attach.labels.plans import Action, Kind, Package, Rule, Source, Step

_HERE = os.path.dirname(__file__)
_KINDS = {kind.value: kind for kind in Kind}


@cache
def built_in() -> list[Source]:
    with suppress(OSError), open(f"{_HERE}/_parsed.json", "rb") as file:
        checksum, sources = json.load(file)
        if checksum == _checksum():
            return [Source(Package(*package), tuple(map(_rule, rules)), *rest) for package, rules, *rest in sources]
    return parsed()


def parsed() -> list[Source]:
    from stillframe.attach.labels.sources import load

    return sorted(map(load, _files()), key=lambda source: source.order)


def save(path: str) -> None:
    with open(path, "w") as file:
        json.dump([_checksum(), parsed()], file)


def _files() -> list[str]:
    return sorted(f"{_HERE}/libraries/{name}" for name in os.listdir(f"{_HERE}/libraries") if name.endswith(".toml"))


def _checksum() -> int:
    checksum = 0
    for path in (*_files(), *(f"{_HERE}/{name}.py" for name in ("paths", "plans", "sources"))):
        with open(path, "rb") as file:
            checksum = zlib.crc32(file.read(), checksum)
    return checksum


def _rule(saved: list[Any]) -> Rule:
    label, readings, format, action, is_optional = saved
    return Rule(label, tuple(map(_steps, readings)), format, Action(action), is_optional)


def _steps(saved: list[Any]) -> tuple[Step, ...]:
    return tuple([Step(text, _KINDS[kind], tuple(map(_steps, arguments))) for text, kind, arguments in saved])

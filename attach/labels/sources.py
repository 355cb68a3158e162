"""Label sources: the TOML files that say where a library keeps a request's identity. docs/label-files.md has the
format."""

import os
import re
import tomllib
from collections.abc import Iterator
from itertools import islice
from typing import Any

from stillframe.attach.cpython.limits import MAX_LABEL
from stillframe.attach.labels import paths
from stillframe.attach.labels.plans import MAX_PATHS, Action, Kind, Package, Rule, Source, Step
from stillframe.attach.labels.resolve import PLACEHOLDERS, START_LABELS

MAX_FILE_SIZE = 256 << 10

_SOURCE_KEYS = {
    **dict.fromkeys(("name", "module", "distribution", "oldest", "newest", "remedy"), str),
    "order": int,
    "follow_tasks": bool,
    "rule": list,
}
_RULE_KEYS = {"label": str, "path": list, "type": str, "format": str, "role": str, "optional": bool}
_WANTED = {str: "text in quotes", int: "a whole number", bool: "true or false", list: "text in quotes, or a list of it"}
_TYPES = {"str": Kind.STR, "int": Kind.INT}
_ROLES = {"value": Action.FIND, "fallback": Action.FALLBACK, "prefix": Action.PREFIX, "waiter": Action.BORROW}
_CHOICE = re.compile(r"""\["[^"]*"|\['[^']*'|\{(?P<choices>[^{}]*)\}""")  # braces in a quoted key are text
_EXAMPLE = "Add a line [[rule]], and below it label = \"endpoint\" and path = 'run():job.name'"


class _Mistake(Exception):
    """Its arguments are what to say, the key that is at fault, and perhaps the text of the value that is."""


def load(file: str | os.PathLike[str]) -> Source:
    """Raises ValueError, with the file, the line and the remedy."""
    file = os.fspath(file)
    try:
        with open(file, "rb") as stream:
            data = stream.read(MAX_FILE_SIZE + 1)
        if len(data) > MAX_FILE_SIZE:
            raise ValueError(f"{file} is larger than {MAX_FILE_SIZE >> 10} KiB. Give a TOML file of label rules")
        text = data.decode("utf-8-sig")
        table = tomllib.loads(text)
    except OSError as error:
        raise ValueError(f"cannot read {file}: {error.strerror}. Give a TOML file of label rules") from None
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise ValueError(f"{file}, line {line}: this is not UTF-8 text. Save the file as UTF-8") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        cause, _, where = str(error).partition(" (at ")
        line = int(found[0]) if (found := re.search(r"\d+", where)) else len(text.rstrip().split("\n"))
        remedy = "Write each line as key = 'text', once for each key, and begin each rule with [[rule]]"
        raise ValueError(f"{file}, line {line}: this is not valid TOML: {cause}. {remedy}") from None

    rules: list[Rule] = []
    number = None  # of the rule that is being read
    try:
        head = _checked(table, _SOURCE_KEYS, "at the top of the file")
        package = _package(head, os.path.splitext(os.path.basename(file))[0])
        if not head.get("rule"):
            raise _Mistake(f"the file has no rule. {_EXAMPLE}", "")
        room = MAX_PATHS
        for number, each in enumerate(head["rule"]):  # noqa: B007
            rules.append(_rule(_checked(each, _RULE_KEYS, "in a rule"), room))
            room -= len(rules[-1].readings)
    except _Mistake as mistake:
        raise ValueError(f"{file}, line {_line_of(text, number, *mistake.args[1:])}: {mistake.args[0]}") from None
    return Source(package, tuple(rules), head.get("order", 0), head.get("follow_tasks", True))


def _checked(table: Any, kinds: dict[str, type], where: str) -> dict[str, Any]:
    """The table with its keys in lower case, its text stripped, and a list in place of a lone item."""
    if not isinstance(table, dict):
        raise _Mistake(f"a rule is a table. {_EXAMPLE}", "rule")
    checked: dict[str, Any] = {}
    for written, value in table.items():
        key = written.lower()
        if key not in kinds:
            remedy = f"Use {', '.join(kinds)}"
            if key in _RULE_KEYS or key in _SOURCE_KEYS:
                remedy = f"Move it {'below a line' if key in _RULE_KEYS else 'above the first'} [[rule]]"
            raise _Mistake(f"{written!r} has no meaning {where}. {remedy}", written)
        if key in checked:
            raise _Mistake(f"{key} is given in two spellings. Write it in lower case", written)
        value = [value] if kinds[key] is list and not isinstance(value, list) else value
        if (key == "path" and not all(type(each) is str for each in value)) or type(value) is not kinds[key]:
            raise _Mistake(f"{key} has the wrong type of value. Give {_WANTED[kinds[key]]}", written)
        if isinstance(value, str) and (len(value) > MAX_LABEL or "\0" in value):
            raise _Mistake(f"{key} is too long, or has a NUL. Give at most {MAX_LABEL} characters of text", written)
        checked[key] = value.strip() if isinstance(value, str) else value
    return checked


def _package(head: dict[str, Any], stem: str) -> Package:
    if not re.fullmatch(r"(\w+(\.\w+)*)?", module := head.get("module", "")):
        raise _Mistake(f"{module!r} is not a module's name. Give it as `import` takes it, such as shop.jobs", "module")
    for key in "oldest", "newest":
        if not re.fullmatch(r"([0-9]{1,9}(\.[0-9]{1,9})*)?", head.get(key, "")):
            raise _Mistake(f'{key} is not a version. Give numbers with dots, such as "2.1"', key)
    distribution = head.get("distribution") or module.partition(".")[0]
    rest = (head.get(key, "") for key in ("oldest", "newest", "remedy"))
    return Package(head.get("name") or stem, module, distribution, *rest)


def _rule(table: dict[str, Any], room: int) -> Rule:
    action, label = _one_of(table, "role", _ROLES) or Action.FIND, table.get("label", "")
    if not label and action != Action.BORROW:
        raise _Mistake('the rule has no label. Add a line such as label = "endpoint"', "label")
    if not table.get("path"):
        raise _Mistake("the rule has no path. Add a line such as path = 'run():job.name'", "path")
    last, format = _one_of(table, "type", _TYPES), table.get("format", "{}")
    names = re.findall(r"\{([^{}]*)\}", format)
    if not format or len(names) > 1 or not PLACEHOLDERS.keys() >= set(names):
        choices = ", ".join(f"{{{name}}}" for name in PLACEHOLDERS)
        raise _Mistake(f"{format!r} is not a format. Give text with at most one of {choices}", "format")
    if label in START_LABELS and format != "{}":
        raise _Mistake(f"{label} is a time in nanoseconds. Remove the format, or choose another label", "format")
    if label in START_LABELS or format.count("{hex"):
        last = Kind.INT
    last = last if names else Kind.TRUE

    readings: list[paths.Steps] = []
    for written in table["path"]:
        try:
            for path in islice(_expanded(written.strip()), MAX_PATHS + 1):
                readings += (_ending_in(last, steps) for steps in paths.parse(path))
        except ValueError as error:
            raise _Mistake(str(error), "path", written) from None
        if len(readings) > room:
            raise _Mistake(f"there are too many paths. Give at most {MAX_PATHS}", "path", written)
    return Rule(label, tuple(readings), format, action, table.get("optional", False))


def _ending_in(last: Kind | None, steps: paths.Steps) -> paths.Steps:
    if steps[-1].kind not in paths.LAST_KINDS:
        return steps if last is None else (*steps, Step("", last))
    if last == Kind.INT and steps[-1].kind != Kind.RECORD:
        raise ValueError("the path gives text, where the rule needs an int. Remove its last step")
    return steps


def _one_of(table: dict[str, Any], key: str, choices: dict[str, Any]) -> Any:
    if key in table and table[key].lower() not in choices:
        raise _Mistake(f"{table[key]!r} is not a {key}. Give one of {', '.join(choices)}", key)
    return choices.get(table.get(key, "").lower())


def _expanded(path: str) -> Iterator[str]:
    """`a.{b,c}` stands for `a.b` and then `a.c`, as in a shell."""
    found = next((each for each in _CHOICE.finditer(path) if each["choices"] is not None), None)
    if not found or len(path) > MAX_LABEL:  # the parser refuses that
        yield path
        return
    choice = ""
    for part in found["choices"].split(","):
        choice += part
        if choice.count("(") > choice.count(")"):  # the comma is between a step's arguments
            choice += ","
            continue
        yield from _expanded(path[: found.start()] + choice.strip() + path[found.end() :])
        choice = ""
    if choice:
        raise ValueError(f"{path!r} has a parenthesis that opens inside braces and does not close there. Close it")


def _line_of(text: str, rule: int | None, key: str, value: str = "") -> int:
    """tomllib keeps no positions. So this finds the rule's heading, the key below that, and the value from there."""
    lines = text.split("\n")
    headings = [at for at, line in enumerate(lines) if re.match(r"""\s*\[\[?\s*["']?rule["']?\s*\]""", line, re.I)]
    start, end = 0, len(lines)
    if rule is not None and rule < len(headings):
        start, end = headings[rule], [*headings, end][rule + 1]
    naming = re.compile(rf"""(^|[{{,\[])\s*["']?{re.escape(key)}["']?\s*[=.\]]""", re.I)
    start = next((at for at in range(start, end) if key and naming.search(lines[at].partition("#")[0])), start)
    quoted = f"'{value}'", f'"{value}"'
    return next((at for at in range(start, end) if value and any(map(lines[at].count, quoted))), start) + 1

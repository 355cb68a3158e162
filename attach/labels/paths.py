"""The path language, in which flags and source files say where a label is. docs/labels.md and docs/label-files.md
describe it. Every mistake is a ValueError that has the remedy."""

import re

from stillframe.attach.cpython.limits import MAX_LABEL
from stillframe.attach.labels.plans import FORMS, Kind, Step

MAX_STEPS = 16  # of a path, and of each of its arguments
MAX_NESTING = 4  # of arguments

Steps = tuple[Step, ...]

# What each function takes: a path, a name, or a number.
_FUNCTIONS = {
    "having": (Kind.HAVING, ("PATH",)),
    "lacking": (Kind.LACKING, ("PATH",)),
    "find": (Kind.FIND, ("PATH", "NAME", "NAME", "PATH")),
    "distinct": (Kind.DISTINCT, ("PATH", "PATH")),
    "closure": (Kind.CLOSURE, ("NAME",)),
    "callbacks": (Kind.CALLBACKS, ()),
    "wakes": (Kind.WAKES, ()),
    "sender": (Kind.SENDER, ("NAME",)),
    "class": (Kind.CLASS, ()),
    "none": (Kind.NONE, ()),
    "innermost": (Kind.INNERMOST, ("NAME",)),
    "member": (Kind.MEMBER, ("NAME",)),
    "coroutine": (Kind.COROUTINE, ()),
    "name": (Kind.NAME_OF, ()),
    "grpc_slice": (Kind.GRPC_SLICE, ("NUMBER",)),
}
LAST_KINDS = (Kind.NAME_OF, Kind.GRPC_SLICE, Kind.RECORD)  # these give text or a number, and no object

_FRAME = re.compile(
    r"""(?:(?P<file>[^"'\[\]()]+):)?(?P<function>[\w.<>]+\*?)\(\):(?P<callee>callee\(\):)?(?P<local>\w+)"""
)
_MODULE = re.compile(r"(?i:module)\s+(?P<module>[\w.]+)\s*:\s*(?P<name>\w+)")
_RECORD = re.compile(r"trace_record\(\):(trace_id|span_id)$")
_QUOTED = re.compile(r'"([^"]+)"')
_CALL = re.compile(r"(\w+)\(")
_BRACKET = re.compile(r"""\[(?:(-?\d+)|(?:"([^"]*)"|'([^']*)')(\*)?)\]""")
_BARE, _BARE_IN_CALL = re.compile(r"[^.\[\]]+"), re.compile(r"[^.\[\](),\s]+")
_SEPARATOR = re.compile(r"\s*([,)])\s*")
_NUMBER = re.compile(r"-?[0-9]{1,18}")


def parse(path: str) -> list[Steps]:
    """The ways to read a path, best first. A ContextVar's name may itself have dots, so each split is one."""
    if len(path) > MAX_LABEL:
        raise ValueError(f"{path[:40]!r}... is too long. Use at most {MAX_LABEL} characters")
    start: Steps
    if found := _RECORD.match(path):
        return [(Step(found[1], Kind.RECORD),)]
    if found := _MODULE.match(path):
        start = Step(found["module"], Kind.MODULE), Step(found["name"])
    elif found := _FRAME.match(path):
        frame = Step(found["function"], Kind.FRAME), Step(found["file"] or "", Kind.FILE)
        local = Step(found["local"], Kind.POSITION if _NUMBER.fullmatch(found["local"]) else Kind.LOCAL)
        start = *frame, *[Step("", Kind.CALLEE)] * bool(found["callee"]), local
    elif found := re.match(r"task\(\)", path):
        start = (Step("", Kind.TASK),)
    elif found := _QUOTED.match(path):
        start = (Step(found[1], Kind.VARIABLE),)
    else:
        return _from_variable(path)
    return [start + _Parser(path, found.end()).rest()]


def _from_variable(path: str) -> list[Steps]:
    first = _BARE.match(path)
    if not first or re.search(r"\(\):|(^|=)(?i:module)\s|\.py:", path) or first[0].endswith("()"):
        raise ValueError(f"{path!r} is not a path. Give {FORMS}")
    steps, readings, end = _Parser(path, first.end()).rest(), [], first.end()
    for taken in range(len(steps) + 1):
        readings.append((Step(path[:end], Kind.VARIABLE), *steps[taken:]))
        is_plain = taken < len(steps) and steps[taken].kind <= Kind.PREFIX and path[end] == "."
        if not is_plain or not (bare := _BARE.match(path, end + 1)):
            break
        end = bare.end()
    return readings[::-1]


class _Parser:
    def __init__(self, path: str, at: int) -> None:
        self._path, self._at = path, at

    def rest(self) -> Steps:
        steps = self._steps([], 0)
        if self._at < len(self._path):
            raise self._error(f'Write each step as .name, [0] or ["key"], after {FORMS}')
        return steps

    def _error(self, remedy: str) -> ValueError:
        where = repr(self._path[self._at :][:30]) if self._at < len(self._path) else "its end"
        return ValueError(f"{self._path!r} has a mistake at {where}. {remedy}")

    def _take(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        if found := pattern.match(self._path, self._at):
            self._at = found.end()
        return found

    def _steps(self, steps: list[Step], nesting: int) -> Steps:
        while self._path.startswith((".", "["), self._at):
            if steps and steps[-1].kind in LAST_KINDS:
                raise self._error("The step before gives text, so end the path there")
            if len(steps) + 1 == MAX_STEPS:
                raise ValueError(f"{self._path[:40]!r}... is too long. Use at most {MAX_STEPS} steps")
            if self._path[self._at] == ".":
                self._at += 1
                steps.append(self._named(nesting))
            elif found := self._take(_BRACKET):
                key = Step(found[2] or found[3] or "", Kind.PREFIX if found[4] else Kind.NAME)
                steps.append(_plain(found[1]) if found[1] else key)
            else:
                break
        return tuple(steps)

    def _named(self, nesting: int) -> Step:
        if call := _CALL.match(self._path, self._at):
            if call[1] not in _FUNCTIONS:
                raise self._error(
                    "The target's code is never called. Name the attribute that holds the value, or put a key that "
                    f'has parentheses in ["..."]. The steps with parentheses are {", ".join(_FUNCTIONS)}'
                )
            return self._call(call, nesting)
        if not (bare := self._take(_BARE_IN_CALL if nesting else _BARE)):
            raise self._error(f"Put a name after each dot, in {FORMS}")
        return _plain(bare[0])

    def _call(self, call: re.Match[str], nesting: int) -> Step:
        if nesting == MAX_NESTING:
            raise self._error(f"Nest at most {MAX_NESTING} pairs of parentheses")
        kind, wanted = _FUNCTIONS[call[1]]
        usage, arguments = f"Write {call[1]}({', '.join(wanted)})", []
        self._at = call.end()
        for index, what in enumerate(wanted):
            first = [self._named(nesting + 1)] if _BARE_IN_CALL.match(self._path, self._at) else []
            if not (steps := self._steps(first, nesting + 1)):
                raise self._error(usage)
            arguments.append(steps)
            is_word = len(steps) == 1 and steps[0].kind <= Kind.PREFIX
            fits = {"PATH": steps[-1].kind not in LAST_KINDS, "NAME": is_word}.get(what, steps[0].kind == Kind.NUMBER)
            if not fits or (index + 1 < len(wanted) and not self._passes(",")):
                raise self._error(usage)
        if not self._passes(")"):
            raise self._error(usage)
        if wanted in (("NAME",), ("NUMBER",)):
            word = arguments[0][0]
            return Step(word.text + "*" * (word.kind == Kind.PREFIX), kind)
        return Step("", kind, tuple(arguments))

    def _passes(self, mark: str) -> bool:
        found = _SEPARATOR.match(self._path, self._at)
        return bool(found and found[1] == mark and self._take(_SEPARATOR))


def _plain(text: str) -> Step:
    if text.endswith("*"):
        return Step(text[:-1], Kind.PREFIX)
    return Step(text, Kind.NUMBER if _NUMBER.fullmatch(text) else Kind.NAME)

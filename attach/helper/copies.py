"""Python values from what the helper copied: frames' variables, and what an extractor reads.

A value is a scalar; or the mark `<` and a type's name; or a container's opening mark, its items, and `)` or, if it
has more, `+`. Locals are, for each frame, the mark `f` and then each variable's name and value.
"""

from collections.abc import Iterable, Iterator
from types import MappingProxyType

from stillframe.attach.helper.wire import Tag, Value

_BRACKETS = {"[": "[%s]", "(": "(%s)", "{": "{%s}", "s": "{%s}"}
_CONSTANTS: dict[int, object] = {Tag.NONE: None, Tag.TRUE: True, Tag.FALSE: False}


def decode_locals(values: Iterable[Value]) -> list[dict[str, str]]:
    """As text, by frame, innermost first. Frames past the limit on values are left out."""
    frames: list[dict[str, str]] = []
    rest = iter(values)
    for value in rest:
        if value.tag == Tag.MARK:
            frames.append({})
        else:
            frames[-1][value.text] = _show(next(rest), rest)
    return frames


def _is_end(value: Value) -> bool:
    return value.tag == Tag.MARK and value.text in ")+"


def _show(value: Value, rest: Iterator[Value]) -> str:
    if value.tag <= Tag.UCS4:
        return repr(value.text)
    if value.tag == Tag.BYTES:
        return repr(value.data) + "…" * value.cut
    if value.tag == Tag.UUID:
        return f"UUID('{value.text}')"
    if value.tag != Tag.MARK:
        return value.text
    opening = value.text
    if opening == "<":
        return f"<{next(rest).text}>"
    items = []
    while not _is_end(item := next(rest)):
        items.append(_show(item, rest) + (f": {_show(next(rest), rest)}" if opening == "{" else ""))
    if item.text == "+":
        items.append("…")
    elif opening == "(" and len(items) == 1:
        items[0] += ","
    return "set()" if opening == "s" and not items else _BRACKETS[opening] % ", ".join(items)


def decode_copy(values: Iterator[Value]) -> object:
    """A read-only equal of the target's value. `...` stands for whatever was not copied."""
    return _rebuild(next(values), values)


def _rebuild(value: Value, rest: Iterator[Value], as_key: bool = False) -> object:
    if value.tag != Tag.MARK:
        return _scalar(value)
    opening = value.text
    if opening == "<":
        next(rest)
        return ...
    items, values = [], []
    while not _is_end(item := next(rest)):
        items.append(_rebuild(item, rest, as_key or opening in "{s"))
        if opening == "{":
            values.append(_rebuild(next(rest), rest))
    more = [...] * (item.text == "+")
    if opening == "{":  # a dict's subclass can be hashable, and its copy is not
        return ... if as_key else MappingProxyType(dict(zip(items + more, values + more, strict=True)))
    return frozenset(items + more) if opening == "s" else tuple(items + more)


def _scalar(value: Value) -> object:
    match value.tag:
        case Tag.BYTES:
            return ... if value.cut else value.data
        case Tag.INT | Tag.NEGATIVE:
            return int(value.text)
        case Tag.FLOAT:
            return float(value.text)
        case Tag.UUID:
            from uuid import UUID

            try:
                return UUID(value.text)
            except ValueError:  # another class of that name
                return ...
    return _CONSTANTS.get(value.tag, value.text)

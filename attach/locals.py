"""Local variables as text, from the values that an engine copied.

The values are, for each frame, the mark `f` and then each variable's name and value. A value is a scalar;
or the mark `<` and a type's name; or a container's opening mark, its items, and `)` or, if it has more, `+`.
"""

from collections.abc import Iterable, Iterator

from attach.wire import Tag, Value

_BRACKETS = {"[": "[%s]", "(": "(%s)", "{": "{%s}", "s": "{%s}"}


def decode_locals(values: Iterable[Value]) -> list[dict[str, str]]:
    """By frame, innermost first. Frames past the limit on values are left out."""
    frames: list[dict[str, str]] = []
    rest = iter(values)
    for value in rest:
        if value.tag == Tag.MARK:
            frames.append({})
        else:
            frames[-1][value.text] = _show(next(rest), rest)
    return frames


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
    while (item := next(rest)).tag != Tag.MARK or item.text not in ")+":
        items.append(_show(item, rest) + (f": {_show(next(rest), rest)}" if opening == "{" else ""))
    if item.text == "+":
        items.append("…")
    elif opening == "(" and len(items) == 1:
        items[0] += ","
    return "set()" if opening == "s" and not items else _BRACKETS[opening] % ", ".join(items)

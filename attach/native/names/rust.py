"""Rust names, in the legacy form and in v0. Neither keeps its hashes."""

import re
from collections.abc import Callable

from stillframe.attach.native.names.brackets import HIDDEN, fold, short_arguments

_LEGACY = re.compile(r"_ZN(.+)17h[0-9a-f]{16}E")
_LENGTH = re.compile(r"[1-9][0-9]{0,3}")
_ESCAPE = re.compile(r"\$(SP|BP|RF|LT|GT|LP|RP|C|u[2-7][0-9a-f])\$")
_ESCAPES = {"SP": "@", "BP": "*", "RF": "&", "LT": "<", "GT": ">", "LP": "(", "RP": ")", "C": ","}

_NUMBER = re.compile(r"[0-9a-zA-Z]{0,12}_")
_IDENTIFIER = re.compile(r"(u?)(0|[1-9][0-9]{0,3})_?")
_CONSTANT = re.compile(r"([a-z])(n?)([0-9a-f]{0,32})_")
_NAMED_TYPE = re.compile(r"\w+::")
_DIGITS = "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
_BASIC_NAMES = "i8 bool char f64 str f32 u8 isize usize i32 u32 i128 u128 _ i16 u16 () ... i64 u64 !"
_BASIC = dict(zip("abcdefhijlmnopstuvxyz", _BASIC_NAMES.split(), strict=True))
_POINTERS = {"R": "&", "Q": "&mut ", "P": "*const ", "O": "*mut "}
_MAX_READ = 16 << 10  # characters, counting those that a back-reference has us read again


def _shortened(text: str) -> str:
    """A bracket after a name opens its arguments. Any other opens something like `<Type as Trait>`."""
    return fold(
        text, lambda before, group: short_arguments(group) if group[0] == "<" and before[-1:].isalnum() else group
    )


def from_legacy(name: str) -> str | None:
    if not (found := _LEGACY.fullmatch(name)):
        return None
    parts, path, at = [], found[1], 0
    while length := _LENGTH.match(path, at):
        at = length.end() + int(length[0])
        part = path[length.end() : at]
        parts.append(part[1:] if part.startswith("_$") else part)
    if at != len(path):
        return None
    text = "::".join(parts).replace("..", "::")
    return _shortened(_ESCAPE.sub(lambda found: _ESCAPES.get(found[1]) or chr(int(found[1][1:], 16)), text))


def from_v0(name: str) -> str | None:
    """Decoded here, because LLVM's demangler follows back-references without limit, and each can double its output."""
    try:
        text = _Parser(name[2:]).path()
    except (ValueError, RecursionError):
        return None
    return text if HIDDEN not in text else None


class _Parser:
    """Has a method for each rule of the grammar in the rustc book's "v0 Symbol Format". Bad input raises ValueError."""

    def __init__(self, text: str) -> None:
        self._text, self._at, self._read, self._lists = text, 0, 0, 0

    def _take(self, count: int = 1) -> str:
        self._at, self._read = self._at + count, self._read + count
        if self._at > len(self._text) or self._read > _MAX_READ:
            raise ValueError
        return self._text[self._at - count : self._at]

    def _accept(self, tag: str) -> bool:
        return self._text.startswith(tag, self._at) and bool(self._take())

    def _match(self, pattern: re.Pattern[str]) -> re.Match[str]:
        if not (found := pattern.match(self._text, self._at)):
            raise ValueError
        self._take(len(found[0]))
        return found

    def _until_end(self, rule: Callable[[], str]) -> list[str]:
        items = []
        while not self._accept("E"):
            items.append(rule())
        return items

    def _number(self) -> int:
        digits, value = self._match(_NUMBER)[0][:-1], 0
        for digit in digits:
            value = 62 * value + _DIGITS.index(digit)
        return value + bool(digits)

    def _optional_number(self, tag: str) -> int:
        return self._number() + 1 if self._accept(tag) else 0

    def _identifier(self) -> str:
        is_punycode, length = self._match(_IDENTIFIER).groups()
        text = self._take(int(length))
        return "-".join(text.rsplit("_", 1)).encode().decode("punycode").encode().decode() if is_punycode else text

    def _back_reference(self, rule: Callable[[], str]) -> str:
        target = self._number()
        if self._lists > 1:  # arguments of arguments are too long to be shown
            return HIDDEN
        resume, self._at = self._at, target
        text, self._at = rule(), resume
        return text

    def path(self) -> str:
        match tag := self._take():
            case "C":
                self._optional_number("s")
                return self._identifier()
            case "N":
                space, parent, number, name = self._take(), self.path(), self._optional_number("s"), self._identifier()
                if space.isupper():
                    kind = {"C": "closure", "S": "shim"}.get(space, space)
                    name = f"{{{kind}{':' * bool(name)}{name}#{number}}}"
                return f"{parent}::{name}" if name else parent
            case "M" | "X" | "Y":
                if tag != "Y":
                    self._optional_number("s")
                    self.path()  # where the `impl` is
                owner = self._type()
                if tag == "M":
                    return owner if _NAMED_TYPE.match(owner) else f"<{owner}>"
                return f"<{owner} as {self.path()}>"
            case "I":
                generic = self.path()
                self._lists += 1
                arguments = ", ".join(filter(None, self._until_end(self._argument)))
                self._lists -= 1
                return f"{generic}{short_arguments(f'<{arguments}>')}" if arguments else generic
            case "B":
                return self._back_reference(self.path)
        raise ValueError

    def _argument(self) -> str:
        """A lifetime is left out."""
        return "" if self._optional_number("L") else self._constant() if self._accept("K") else self._type()

    def _type(self) -> str:
        match tag := self._take():
            case "A":
                return f"[{self._type()}; {self._constant()}]"
            case "S":
                return f"[{self._type()}]"
            case "T":
                items = self._until_end(self._type)
                return f"({', '.join(items)}{',' * (len(items) == 1)})"
            case "R" | "Q" | "P" | "O":
                self._optional_number("L")
                return _POINTERS[tag] + self._type()
            case "F":
                self._optional_number("G")
                self._accept("U")
                if self._accept("K") and not self._accept("C"):
                    self._identifier()  # the calling convention
                return f"fn({', '.join(self._until_end(self._type))}) -> {self._type()}".removesuffix(" -> ()")
            case "D":
                self._optional_number("G")
                traits = " + ".join(self._until_end(self._trait))
                self._optional_number("L")
                return f"dyn {traits}"
            case "B":
                return self._back_reference(self._type)
            case _ if tag in _BASIC:
                return _BASIC[tag]
        self._at -= 1
        return self.path()

    def _trait(self) -> str:
        """Without its associated types."""
        trait = self.path()
        while self._accept("p"):
            self._identifier()
            self._argument()
        return trait

    def _constant(self) -> str:
        if self._accept("p"):
            return "_"
        if self._accept("B"):
            return self._back_reference(self._constant)
        kind, sign, digits = self._match(_CONSTANT).groups()
        value = int(digits or "0", 16)
        return str(bool(value)).lower() if kind == "b" else f"{'-' * bool(sign)}{value}"

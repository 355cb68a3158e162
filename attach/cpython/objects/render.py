"""From the copied bytes of a value to its text."""

import struct

CUT = "…"


def text(width: int, data: bytes, cut: bool) -> str:
    if width == 1:
        whole = data.decode("latin-1")
    elif width == 4:
        try:
            whole = data.decode("utf-32-le", "surrogatepass")
        except UnicodeDecodeError:  # damaged memory
            whole = data.decode("utf-32-le", "replace")
    else:
        # Not a UTF-16 decode, which would join two lone surrogates into one character.
        whole = "".join(map(chr, memoryview(data).cast("H")))
    return whole + CUT * cut


def binary(data: bytes, cut: bool) -> str:
    return data.decode(errors="backslashreplace") + CUT * cut


def magnitude(digits: bytes) -> int:
    number = 0
    for digit in memoryview(digits).cast("I")[::-1].tolist():
        number = (number << 30) + digit
    return number


def real(data: bytes) -> str:
    return repr(struct.unpack("d", data)[0])


def uuid(number: int) -> str:
    digits = f"{number:032x}"
    return "-".join((digits[:8], digits[8:12], digits[12:16], digits[16:20], digits[20:]))

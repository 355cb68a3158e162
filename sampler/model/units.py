"""The units of time and of size that profiles come in, as multiples of nanoseconds and of bytes."""

_TIMES = {
    "ns nanosecond": 1,
    "us μs µs microsecond": 10**3,
    "ms millisecond": 10**6,
    "s sec second": 10**9,
    "min minute": 60 * 10**9,
    "hr hour": 3600 * 10**9,
}
# As in pprof, a kilobyte has 1,024 bytes.
_SIZES = {
    "b byte": 1,
    "kb kib kbyte kilobyte": 2**10,
    "mb mib mbyte megabyte": 2**20,
    "gb gib gbyte gigabyte": 2**30,
    "tb tib tbyte terabyte": 2**40,
}
_UNITS = {
    name + "s" * is_plural: (base, factor)
    for base, table in (("nanoseconds", _TIMES), ("bytes", _SIZES))
    for names, factor in table.items()
    for name in names.split()
    for is_plural in (False, len(name) > 2)
}


def base_of(unit: str) -> tuple[str, int]:
    """The base unit, and how many of it make one `unit`. An unknown unit is its own base."""
    return _UNITS.get(unit.lower(), (unit, 1))

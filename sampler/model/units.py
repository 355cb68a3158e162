"""The units of time and of size that profiles come in, and how an amount of them is written."""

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
_SCALES = {
    "nanoseconds": ((1e9, " s"), (1e6, " ms"), (1e3, " us"), (1, " ns")),
    "bytes": ((2**30, " GiB"), (2**20, " MiB"), (2**10, " KiB"), (1, " B")),
}


def base_of(unit: str) -> tuple[str, int]:
    """The base unit, and how many of it make one `unit`. An unknown unit is its own base."""
    return _UNITS.get(unit.lower(), (unit, 1))


def amount(value: float, unit: str, sign: str = "") -> str:
    unit, factor = base_of(unit)
    value *= factor
    least = 1, {"nanoseconds": " s", "bytes": " B"}.get(unit, "")
    size, name = next((each for each in _SCALES.get(unit, ()) if abs(value) >= 0.9995 * each[0]), least)
    scaled = value / size
    return f"{scaled:{sign},.{0 if size == 1 or abs(scaled) >= 100 else 1 if abs(scaled) >= 10 else 2}f}{name}"

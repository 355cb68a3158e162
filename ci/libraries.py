"""The releases of libraries that labels are tested on, which ci/libraries.toml lists. Each has its own environment.

`python -m ci.libraries` installs those of `ci/test`. `ci/stress` installs the others as it comes to them.
"""

import subprocess
import sys
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from ci import programs

TABLE = tomllib.loads(Path(__file__).with_suffix(".toml").read_text())
PYTHONS = "3.9", "3.11", "3.14"


class Release(NamedTuple):
    library: str
    line: str
    python: str

    def __str__(self) -> str:
        return f"{self.library}-{self.line}-on-{self.python}"

    @property
    def version(self) -> tuple[int, ...]:
        return tuple(map(int, self.line.split(".")))

    @property
    def is_everyday(self) -> bool:
        """The oldest line runs on the oldest Python, the newest on the newest, and any other on the one between."""
        row = TABLE[self.library]
        pairs = [(row["lines"][0], "3.9"), (row["lines"][-1], "3.14"), *((x, "3.11") for x in row.get("everyday", ()))]
        return (self.line, self.python) in pairs

    @property
    def requirements(self) -> list[str]:
        row = TABLE[self.library]
        return [f"{self.library}=={self.line}.*", *row.get("with", ()), *row.get("also", {}).get(self.line, ())]

    def interpreter(self) -> str | None:
        """One that has this release, or None if that is not installed."""
        stamp = self._prefix / "requirements.txt"
        return str(self._prefix / "bin/python") if stamp.exists() and stamp.read_text() == self._stamp else None

    def install(self) -> None:
        if not self.interpreter():
            print(f"making {self._prefix}", flush=True)
            uv = sys.executable, "-m", "uv", "--quiet", "--no-config"
            subprocess.run([*uv, "venv", "--clear", "-p", str(programs.python(self.python)), self._prefix], check=True)
            install = "pip", "install", "--compile-bytecode", "-p", self._prefix, *self.requirements
            subprocess.run([*uv, *install], check=True)
            (self._prefix / "requirements.txt").write_text(self._stamp)

    @property
    def _prefix(self) -> Path:
        return programs.CACHE / "libraries" / str(self)

    @property
    def _stamp(self) -> str:
        return "\n".join(self.requirements)


def releases(library: str) -> Iterator[Release]:
    row = TABLE[library]
    lines = row["lines"]
    for python in PYTHONS:
        suffix = python.replace(".", "_")
        first, last = row.get(f"first_on_{suffix}", lines[0]), row.get(f"last_on_{suffix}", lines[-1])
        yield from (Release(library, line, python) for line in lines[lines.index(first) : lines.index(last) + 1])


if __name__ == "__main__":
    for each in (release for library in TABLE for release in releases(library) if release.is_everyday):
        each.install()

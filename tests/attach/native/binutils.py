"""What binutils says of an ELF file."""

import subprocess
from functools import cache
from pathlib import Path

from ci import programs
from tests.harness import require, tool


def run(name, *arguments, **options):
    command = [tool(name), *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def functions_of(path):
    """The start, size and name of each function."""
    rows = (line.split() for line in run("readelf", "--syms", "--wide", path).splitlines())
    defined = (row for row in rows if len(row) > 7 and row[3] == "FUNC" and row[6] != "UND")
    return [(int(row[1], 16), int(row[2], 0), row[7].partition("@")[0]) for row in defined]


def installed(pattern):
    """A library among the tests' frameworks."""
    return next(
        Path(require(programs.frameworks(), "the frameworks")).parents[1].glob(f"lib/*/site-packages/{pattern}")
    )


@cache
def real_names(prefix):
    """Those of C++ (`_Z`), Rust (`_R`) or Cython (`__pyx_`)."""
    library = {
        "_Z": "numpy/_core/_multiarray_umath*.so",
        "_R": "ddtrace/internal/native/_native*.so",
        "__pyx_": "uvloop/loop*.so",
    }[prefix]
    return sorted(
        {name.partition(".")[0] for _, _, name in functions_of(installed(library)) if name.startswith(prefix)}
    )

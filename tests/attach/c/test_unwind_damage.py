"""Unwind tables, ELF headers, registers and the C stack are untrusted: no damage to them may crash or hang us."""

import subprocess

from tests.harness import ROOT, tool

C = ROOT / "attach/c"


def test_the_unwinder_survives_damage_under_sanitizers(tmp_path, scale):
    program, rounds = tmp_path / "unwind_damage", scale(3000, 500_000)
    sources = [*(C / "walk/unwind").glob("*.c"), C / "walk/base.c", C / "walk/mapping.c", C / "kernel/maps.c"]
    flags = ["-D_GNU_SOURCE", f"-I{C}", "-g", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
    harness = ROOT / "tests/attach/c/unwind_damage.c"
    subprocess.run([tool("cc"), *flags, harness, *sources, "-o", program, "-lm"], check=True)
    done = subprocess.run(
        [program, str(rounds)], capture_output=True, text=True, env={"ASAN_OPTIONS": "detect_leaks=0"}
    )
    assert done.returncode == 0, done.stderr
    depth, cut_short = map(int, done.stdout.split())
    assert depth >= 8 and rounds / 4 < cut_short < rounds

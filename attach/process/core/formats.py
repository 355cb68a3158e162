"""Says what a file is, if it is not a core that we can read."""

import shlex

from stillframe.attach.process.elf_headers import HEADER_SIZE, MAGIC, Header

_CORE, _X86_64, _LITTLE_64 = 4, 62, b"\2\1"
_MACHINES = {3: "32-bit x86", 8: "MIPS", 21: "POWER", 22: "s390", 40: "32-bit Arm", 183: "AArch64", 243: "RISC-V"}
_COMPRESSORS = {b"\x28\xb5\x2f\xfd": "zstd", b"\x04\x22\x4d\x18": "lz4", b"\x1f\x8b": "gzip", b"\xfd7zXZ\0": "xz"}


def objection_to(path: str, start: bytes) -> str | None:
    """What is wrong with a file that begins with these bytes, and the remedy, as the rest of a sentence about it."""
    quoted = shlex.quote(path)
    for magic, program in _COMPRESSORS.items():
        if start.startswith(magic):
            return f"is compressed. If it is a core, unpack it first: {program} -dc {quoted} > unpacked.core"
    if start.startswith(b"ProblemType:"):
        return f"is an apport report. Unpack it with `apport-unpack {quoted} DIR`, and give DIR/CoreDump."
    if not start:
        return "is empty. Check `ulimit -c` and the free space where it was written, and take another core."
    if not any(start):
        return "has no header, which gcore writes last. If gcore was interrupted or the disk was full, run it again."
    if not start.startswith(MAGIC):
        return "is not a core file. Give one that the kernel or gcore wrote."
    if len(start) < HEADER_SIZE:
        return "is cut off within its header. Copy it again, or take another core."
    header = Header.parse(start)
    kind, machine = (int.from_bytes(start[at : at + 2], "big" if start[5] == 2 else "little") for at in (16, 18))
    if kind != _CORE:
        return "is a program or a library, not a core file. Give the core alone: it names its own binaries."
    if (header.encoding, machine) != (_LITTLE_64, _X86_64):
        name = _MACHINES.get(machine, "another architecture")
        return f"is a core from {name}, and only those from x86-64 can be read. Use gdb on that machine."
    return None

"""Feeds damaged ELF files and names to the symbol reader. test_symbols.py runs it under AddressSanitizer.

fuzz_symbols.py ROUNDS NAMES_FILE ELF_FILE...
"""

import json
import os
import random
import shlex
import struct
import sys
import time
from collections import Counter
from pathlib import Path

from stillframe.attach.errors import TornRead
from stillframe.attach.native.elf_file import ElfFile, read_segments
from stillframe.attach.native.names import readable
from stillframe.attach.native.symbols import Symbols
from stillframe.attach.process.elf_headers import LOAD
from stillframe.attach.process.memory import PAGE, Descriptor, Memory
from stillframe.attach.process.view import Mapping, ProcessView

START = 0x7F00_0000_0000
EXTREMES = [0, 1, 24, 0xFF, 0xFFFF, 1 << 20, (1 << 31) - 1, (1 << 32) - 1, 1 << 63, (1 << 64) - 1, START]
PIECES = shlex.split("S_ S0_ S1A_ T_ T0_ TL0__ Dp I E N Z J X L P F Ul sr cv 9 B_ B0_ Nv NC u3 $LT$ _ . < ) \1 é")
chance, seen = random.Random(0), Counter()


class View(ProcessView, Memory):
    """A process that has loaded one file, and finds another at its path."""

    def __init__(self, segments, loaded, stored):
        self.segments, self.loaded, self.stored = segments, loaded, stored

    def read(self, address, size):
        for each in self.segments:
            if each.type == LOAD and 0 <= (at := address - START - each.start) <= max(each.stored, PAGE) - size:
                return bytes(self.loaded[each.offset + at :][:size]).ljust(size, b"\0")
        raise TornRead(address)

    def open_file(self, path):
        if self.stored is None or path != "/lib.so":
            raise FileNotFoundError(path)
        os.write(file := os.memfd_create("fuzz"), self.stored)
        return Descriptor(file)

    def memory(self):
        return self

    def mappings(self):
        return []

    def tids_by_inner_id(self):
        return {}


def damaged(data, places):
    data = bytearray(data)
    for _ in range(chance.choice([1, 2, 8])):
        at, size = chance.choice(places)
        at, width = at + chance.randrange(size), chance.choice([1, 2, 4, 8])
        value = chance.choice([*EXTREMES, chance.getrandbits(64), chance.randrange(len(data))])
        data[at // width * width : at // width * width + width] = value.to_bytes(8, "little")[:width]
    return bytes(data[: chance.randrange(len(data))] if chance.random() < 0.05 else data)


def names_from(segments, loaded, stored):
    view = View(segments, loaded, stored)
    symbols = Symbols(Mapping(START, START + PAGE, 0, "/lib.so", False, False), view.read(START, PAGE), [view])
    symbols.address_of("allocate")
    code = next(each for each in segments if each.is_code)
    return {symbols.frame(at, at).function for at in range(code.start, code.start + code.size, 16)}


def fuzz_file(data):
    file = ElfFile(len(data), lambda at, size: data[at : at + size])
    segments, table = read_segments(file.read), struct.unpack_from("Q", data, 40)[0]
    places = [(0, 64), (64, 56 * len(segments)), *[(table, len(data) - table)] * 6]
    places += [(each.offset, each.size) for each in file.sections if each.size]
    bad = damaged(data, places)
    seen["named"] += "private" in names_from(segments, bad, bad)
    seen["named from memory"] += "allocate" in names_from(segments, bad, None)
    assert "private" not in names_from(segments, data, bad) or bad[:PAGE] == data[:PAGE], "another file was accepted"


def fuzz_name(names):
    name = chance.choice(names)
    for _ in range(chance.choice([1, 1, 2, 5])):
        at, other = chance.randrange(len(name) + 1), chance.choice(names)
        piece = chance.choice([chance.choice(PIECES), other[chance.randrange(len(other)) :][:20], ""])
        name = name[:at] + piece * chance.choice([1, 1, 1, 30, 600]) + name[at + chance.randrange(3) :]
    text = readable(name := name[:4096])
    assert len(text) < 100_000, name
    seen["decoded"] += text != name


def main(rounds, names_file, *paths):
    names, files = Path(names_file).read_text().split(), [Path(path).read_bytes() for path in paths]
    for number in range(int(rounds)):
        began = time.process_time()
        fuzz_file(chance.choice(files))
        for _ in range(10):
            fuzz_name(names)
        assert time.process_time() - began < 5, f"round {number} nearly hung"
    print(json.dumps(seen))


main(*sys.argv[1:])

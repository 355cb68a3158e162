"""Cores that are cut off, damaged or not cores at all, and binaries that are missing or different."""

import gzip
import json
import lzma
import os
import random
import re
import shutil
import struct
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest

from ci import programs
from stillframe import AttachError, Core
from stillframe.attach.errors import TornRead
from stillframe.attach.process.core.process import CoreProcess
from stillframe.attach.process.memory import PAGE
from stillframe.sampler.cli.arguments.command_line import parse
from tests.cores import EVERYTHING, aborted, dumping, gcore, read
from tests.harness import TARGETS, Program, interpreter, require, stillframe, tool


def core_of(python, directory):
    options = dumping(directory)
    command = [*options.pop("prefix"), python, TARGETS / "frozen.py"]
    with Program(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, **options) as target:
        target.hear()
        return aborted(target, directory)


@pytest.fixture(scope="module")
def core(tmp_path_factory):
    """Debian's Python has its state low in memory, and so early in a core."""
    return core_of(interpreter("debian"), tmp_path_factory.mktemp("whole") / "cores")


@pytest.fixture
def copy(core, tmp_path):
    return Path(shutil.copy(core, tmp_path / "copy"))


def overwrite(path, offset, data):
    with open(path, "r+b") as file:
        file.seek(offset)
        file.write(data)


def binaries_of(core):
    return {each.path for each in CoreProcess(str(core)).mappings() if each.is_executable and each.path[0] == "/"}


def sysroot_with(paths, root):
    for path in paths:
        (place := root / path[1:]).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, place)
    return root


def refusal(*arguments, status=1):
    done = stillframe("dump", *arguments, status=status)
    assert not done.stdout
    return done.stderr


def test_a_sysroot_needs_only_the_binaries_that_are_read_and_its_links_stay_inside_it(core, tmp_path):
    program = Path(CoreProcess(str(core)).executable())
    root = sysroot_with([path for path in binaries_of(core) if "python" in path], tmp_path / "root")
    (place := root / program.relative_to("/")).rename(root / "moved")
    place.symlink_to("/moved")
    assert read(core, root) == (read(core)[0], [])


def test_a_missing_or_different_interpreter_is_named_and_nothing_is_shown(core, tmp_path):
    program = CoreProcess(str(core)).executable()
    notes = subprocess.run([tool("readelf"), "-n", program], capture_output=True, text=True, check=True).stdout
    build_id = re.search(r"Build ID: (\w+)", notes)[1]
    root = sysroot_with(binaries_of(core) - {program}, tmp_path / "root")
    said = refusal("--core", core, "--sysroot", root)
    assert f"\n  {root}{program} is missing (the process had build id {build_id})\nPut the" in said

    place, contents = sysroot_with([program], root) / program[1:], Path(program).read_bytes()
    for other, problem in (
        (contents.replace(bytes.fromhex(build_id), bytes(20), 1), "is not the file that the process had loaded"),
        (contents[: 2 * PAGE], "is cut off"),
    ):
        place.write_bytes(other)
        with pytest.raises(AttachError, match=re.escape(f"{place} {problem}")):
            read(core, root)
    place.unlink()
    os.mkfifo(place)
    with pytest.raises(AttachError, match="Not a regular file"):
        read(core, root)


def test_a_missing_library_is_named_only_if_the_dump_needed_it(start, tmp_path):
    target = start(require(programs.with_gevent("3.12"), "gevent"), "greenlets.py", **dumping(tmp_path / "cores"))
    core = aborted(target, tmp_path / "cores")
    (library,) = (path for path in binaries_of(core) if "/_greenlet." in path)
    root = sysroot_with([path for path in binaries_of(core) if "libpython" in path or "/bin/" in path], tmp_path / "r")
    assert read(core, root) == (read(core)[0], [])
    found, (warning,) = read(core, root, features=["tasks"])
    assert found.threads and f"{root}{library} is missing" in warning and "libc.so" not in warning


def test_native_frames_name_a_missing_library_that_is_on_a_stack_and_no_other(core, tmp_path):
    (libc,), (libm,) = ([path for path in binaries_of(core) if name in path] for name in ("/libc.so", "/libm.so"))
    root = sysroot_with(binaries_of(core) - {libc, libm}, tmp_path / "root")
    found, (warning,) = read(core, root, features=["native"])
    assert f"{root}{libc} is missing" in warning and libm not in warning
    assert all("[missing native frames]" in [frame.function for frame in each.frames] for each in found.threads)
    assert read(core, sysroot_with([libc], root), features=["native"])[1] == []


def test_a_deleted_interpreter_is_named_until_the_same_build_is_back(tmp_path, start):
    program = Path(shutil.copy(interpreter("debian"), tmp_path / "python"))
    target = start(program, "variables.py", **dumping(tmp_path / "cores"))
    program.unlink()
    core = aborted(target, tmp_path / "cores")
    with pytest.raises(AttachError, match=f"{program} was deleted while the process ran"):
        read(core)
    subprocess.run([tool("strip"), "-R", ".gnu_debuglink", "-o", program, interpreter("debian")], check=True)
    found, warnings = read(core)
    assert found.threads[0].frames[-1].function == "<module>" and warnings == []


def test_what_the_process_could_have_written_is_never_taken_from_a_file(copy):
    whole = CoreProcess(str(copy))
    library = [each for each in whole.mappings() if "libc.so" in each.path]
    code, relocated, data = next(each for each in library if each.is_executable), *library[-2:]
    assert not relocated.is_writable and whole.read(relocated.start, 8) and data.is_writable
    table = copy.read_bytes()[: whole.file.notes[0].offset]
    for mapping in relocated, data:
        overwrite(copy, table.index(struct.pack("<QQ", mapping.start, 0)) + 16, bytes(8))  # as if it were left out
    lacking = CoreProcess(str(copy))
    assert lacking.read(code.start, 8)
    for mapping in relocated, data:
        with pytest.raises(TornRead):
            lacking.read(mapping.start, 8)


def test_a_core_that_is_cut_off_anywhere_says_so_and_shows_only_what_the_whole_one_does(core, copy, scale):
    whole = {each.id: each for each in read(core)[0].threads}
    file, kinds = CoreProcess(str(core)).file, set()
    between = {each.offset for each in file.loads if each.stored}
    for size in sorted({*between, *range(min(between), max(between), file.size // scale(20, 1000))}, reverse=True):
        os.truncate(copy, size)
        found, warnings = read(copy)
        assert f"is cut off after {size:,} of {file.size:,} bytes" in warnings[0]
        assert Core(copy).signal == Core(core).signal and found.threads[0].id == Core(core).signal.thread
        for thread in found.threads:
            true, rest = whole[thread.id], iter(whole[thread.id].frames)
            assert all(frame in rest for frame in thread.frames if frame.function != "[unreadable frames]")
            assert thread.labels.items() <= true.labels.items()
            kinds.add("whole" if thread == true else "marked" if thread.frames else "bare")
    assert kinds == {"whole", "marked", "bare"}
    done = stillframe("dump", "--core", copy, "--json")
    assert json.loads(done.stdout)["cut_off"] and "no thread has its Python frames" in done.stderr


def test_a_cut_off_core_from_gcore_says_that_its_notes_came_last(start, tmp_path):
    core = gcore(start(interpreter("debian"), "variables.py").pid, tmp_path)
    os.truncate(core, core.stat().st_size // 2)
    with pytest.raises(AttachError, match=r"is cut off after .* which gcore writes last"):
        Core(core)


@pytest.mark.parametrize("is_cut_off", [False, True])
def test_a_core_with_more_segments_than_its_header_can_count_is_read(core, tmp_path, is_cut_off):
    """It is laid out as the kernel would, which here allows a process only 65,530 mappings."""
    data, added = core.read_bytes(), 66_000
    (count,), entry = struct.unpack_from("<H", data, 56), struct.Struct("<IIQQQQQQ")
    rows = [[*row[:2], row[2] + added * entry.size, *row[3:]] for row in entry.iter_unpack(data[64 : 64 + 56 * count])]
    rows[1:1] = ([1, 0, 0, 1 << 60 | PAGE * index, 0, 0, PAGE, PAGE] for index in range(added))
    header = bytearray(data[:64])
    struct.pack_into("<Q8xHHH", header, 40, len(data) + added * entry.size, 0xFFFF, 64, 1)
    section = b"" if is_cut_off else struct.pack("<44xI16x", len(rows))
    (tmp_path / "many").write_bytes(
        header + b"".join(entry.pack(*row) for row in rows) + data[64 + 56 * count :] + section
    )
    assert read(tmp_path / "many") == read(core)


def test_damage_to_headers_and_notes_gives_a_dump_or_an_error(core, copy, scale):
    file, generator = CoreProcess(str(core)).file, random.Random(1)
    original, notes = file.bytes_at(0, file.loads[0].offset), file.notes[0].offset
    starts = [found.start() - 12 for found in re.finditer(b"CORE\0", original)]
    for _ in range(scale(60, 3000)):
        for _ in range(generator.randint(1, 4)):
            near = generator.choice([0, generator.randrange(notes), *generator.sample(starts, 2)])
            value = generator.choice([0, 1, 2**31, 2**32 - 1, 2**63, 2**64 - 1, generator.getrandbits(64)])
            at = near // 4 * 4 + 4 * generator.randrange(generator.choice([16, 80]))
            overwrite(copy, at, value.to_bytes(8, "little")[: generator.choice([1, 4, 8])])
        with suppress(AttachError):
            read(copy, features=["native"] * (generator.random() < 0.2))
        overwrite(copy, 0, original)


def test_damage_to_the_memory_that_a_dump_reads_gives_a_dump_or_an_error(core, copy, scale, monkeypatch):
    pages, generator, pread = set(), random.Random(2), os.pread
    with monkeypatch.context() as patch:
        patch.setattr(os, "pread", lambda file, size, offset: pages.add(offset // PAGE) or pread(file, size, offset))
        read(copy, **EVERYTHING)
    original = core.read_bytes()
    for _ in range(scale(10, 600)):
        chosen = generator.sample(sorted(pages), 8)
        for page in chosen:
            for _ in range(generator.choice([5, 100])):
                at, source = (PAGE * page + 8 * generator.randrange(512) for _ in range(2))
                overwrite(copy, at, generator.choice([bytes(8), generator.randbytes(8), original[source : source + 8]]))
        with suppress(AttachError):
            read(copy, **EVERYTHING)
        for page in chosen:
            overwrite(copy, PAGE * page, original[PAGE * page : PAGE * page + PAGE])


def test_a_file_that_is_no_core_is_called_what_it_is(core, tmp_path):
    with open(core, "rb") as file:
        start = file.read(200)
    for contents, words in (
        (bytes.fromhex("28b52ffd0458"), "unpack it first: zstd -dc"),
        (bytes.fromhex("04224d186440"), "unpack it first: lz4 -dc"),
        (gzip.compress(start), "unpack it first: gzip -dc"),
        (lzma.compress(start), "unpack it first: xz -dc"),
        (b"ProblemType: Crash\n", "apport-unpack"),
        (b"", "is empty"),
        (bytes(100), "gcore was interrupted"),
        (b"print('hello')\n", "is not a core file"),
        (Path(tool("cat")).read_bytes(), "is a program or a library"),
        (start[:18] + struct.pack("<H", 183) + start[20:], "is a core from AArch64"),
        (start[:30], "is cut off within its header"),
        (start, "is cut off within its header"),
    ):
        (tmp_path / "file").write_bytes(contents)
        with pytest.raises(AttachError, match=words):
            Core(tmp_path / "file")
    os.mkfifo(tmp_path / "pipe")
    for arguments, words in (
        ([tmp_path / "pipe"], "Save the core to a file"),
        ([tmp_path / "absent"], "No such file"),
        ([core, tmp_path / "absent"], "as the sysroot"),
    ):
        with pytest.raises(AttachError, match=words):
            Core(*arguments)


def test_the_core_of_another_program_is_refused_by_name(spawn, tmp_path):
    options = dumping(tmp_path / "cores")
    target = spawn(*options.pop("prefix"), tool("cat"), **options)
    assert target.ask(1) == 1
    with pytest.raises(AttachError, match=r"is a core of .*/cat, which is not a Python program"):
        read(aborted(target, tmp_path / "cores"))


@pytest.mark.parametrize("mappings", [0x23, 0x10])
def test_a_core_that_was_filtered_is_not_taken_for_another_programs(start, tmp_path, mappings):
    target = start(interpreter("3.12"), "variables.py", **dumping(tmp_path / "cores", mappings=mappings))
    with pytest.raises(AttachError, match="coredump_filter"):
        read(aborted(target, tmp_path / "cores"))


def test_flags_that_do_not_go_with_a_core_are_refused(capfd):
    for words, said in (
        ("", "either --pid PID or --core FILE"),
        ("--pid 1 --core c", "either --pid PID or --core FILE"),
        ("--pid 1 --sysroot /", "--sysroot only with --core"),
        ("--core c --subprocesses", "--subprocesses only with --pid"),
        ("--core c --engine c", "Leave out --engine c"),
    ):
        with pytest.raises(SystemExit, match="2"):
            parse(["dump", *words.split()])
        assert said in capfd.readouterr().err

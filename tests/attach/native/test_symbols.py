"""A function is named only from the image that is loaded, wherever its symbols are kept."""

import json
import lzma
import os
import re
import shutil
import sys
from pathlib import Path

import pytest

from ci import programs
from stillframe.attach.native.symbols import Symbols
from stillframe.attach.process.procfs import Process
from stillframe.sampler.formats.pprof.write import message_class
from tests.attach.native.binutils import functions_of, real_names, run
from tests.harness import TARGETS, go_pprof, interpreter, require, require_root, tool

LIBRARY, HOST = TARGETS / "symbols/library.c", TARGETS / "symbols/host.c"
SHARED = "-shared", "-fPIC", LIBRARY
POWERLESS = "setpriv", "--inh-caps=-all", "--bounding-set=-all"
IDS = ["sha1", "none"]


@pytest.fixture
def library(compiled, tmp_path):
    def library(build_id="sha1", *flags, name="lib.so"):
        return Path(shutil.copy(compiled(*SHARED, f"-Wl,--build-id={build_id}", *flags), tmp_path / name))

    return library


@pytest.fixture
def load(compiled, spawn):
    def load(*arguments, prefix=(), program=None):
        process = spawn(*prefix, program or compiled(HOST), *arguments)
        process.hear()
        return process

    return load


class WithoutPrivileges(Process):
    """Finds files only by their paths, as a user must, who cannot open `map_files`."""

    def open_mapped(self, mapping):
        return super().open_mapped(mapping._replace(end=0))


def image_in(pid, name):
    process = Process(pid)
    mapping = next(each for each in process.mappings() if name in each.path and each.offset == 0)
    return mapping, process.memory().read(mapping.start, 4096)


def symbols_in(target, name="/lib.so", view=WithoutPrivileges):
    return Symbols(*image_in(target.pid, name), [view(target.pid)])


def starts_in(path):
    return {name: start for start, _, name in functions_of(path)}


def split(path):
    """Moves the symbols to a debug file."""
    run("objcopy", "--only-keep-debug", path, debug := path.with_suffix(".debug"))
    run("strip", path)
    return debug


def build_id_of(path):
    return re.search(r"Build ID: (\w+)", run("readelf", "--notes", path))[1]


def mounting(source, place):
    """Words that run a command in a mount namespace of its own, where `source` is at `place`."""
    require_root()
    return tool("unshare"), "--mount", "sh", "-c", f'mount --bind {source} {place} && exec "$@"', "sh"


def test_real_libraries_are_named_as_readelf_names_them(spawn):
    script = "import numpy; print('true', flush=True); input()"
    (target := spawn(require(programs.frameworks(), "the frameworks"), "-c", script)).hear()
    for name in "_multiarray_umath", "libscipy_openblas":
        symbols = symbols_in(target, name)
        listed = {each for each in functions_of(symbols.path) if each[1]}
        assert len(listed) > 1000 and not symbols.is_interpreter
        for start, size, _ in sorted(listed)[::5]:
            assert {(start, size, symbols.raw_name(at)) for at in (start, start + size - 1)} <= listed
    libc = symbols_in(target, "/libc.so")
    assert [libc.raw_name(libc.address_of(name)) for name in ("__libc_malloc", "__libc_free")] == ["malloc", "free"]


def test_the_interpreter_is_known_even_if_stripped(start):
    assert symbols_in(start(interpreter("debian"), "busy.py"), "/bin/python3").is_interpreter


def test_an_address_is_named_only_by_a_function_that_contains_it(library, load):
    symbols, at = symbols_in(load(path := library())), starts_in(path)
    names = [symbols.raw_name(at["outer"] + distance) for distance in (0, 15, 16, 31, 32, 47, 48, 64, 80)]
    assert names == ["outer", "outer", "inner", "inner", "outer", "outer", None, None, "work.cold"]
    gap = at["outer"] + 48
    assert symbols.frame(gap, gap + 3).function == f"lib.so+{gap:#x}"
    assert symbols.frame(at["sizeless"], at["sizeless"] + 3).function == "sizeless"
    assert symbols.frame(at["sizeless"] + 3, at["sizeless"] + 3).function.startswith("lib.so+0x")
    assert symbols.frame(at["work.cold"], at["work.cold"]).function == "work"
    assert symbols.raw_name(0) is None


def test_of_several_names_the_public_one_is_shown_and_each_has_its_address(library, load):
    symbols, at = symbols_in(load(path := library())), starts_in(path)
    assert symbols.raw_name(at["__lib_allocate"]) == "allocate"
    assert {name: symbols.address_of(name) for name in at} == at
    assert symbols.address_of("locate") is None and symbols.address_of("__cxa_finalize") is None


LAYOUTS = {
    "pie": ["-pie", "-fPIE"],
    "fixed": ["-no-pie"],
    "one segment for headers and code": ["-pie", "-fPIE", "-Wl,-z,noseparate-code"],
    "code far from its place in the file, as with lld": ["-pie", "-fPIE", "-Wl,--section-start=.init=0x23460"],
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_other_tools_can_name_a_frame_later(compiled, load, tmp_path, layout):
    program = compiled(HOST, LIBRARY, "-g", *LAYOUTS[layout])
    address = starts_in(program)["private"] + 5
    frame = symbols_in(load(program=program), str(program)).frame(address - 5, address)
    assert (frame.function, frame.file, frame.native.build_id) == ("private", str(program), build_id_of(program))
    assert run("addr2line", "-fe", program, hex(frame.native.address)).startswith("private\n")
    profile, (_, start, end, offset, build_id) = message_class()(), frame.native
    profile.string_table.extend([b"", b"samples", bytes(program), build_id.encode()])
    profile.sample_type.add(type=1, unit=1)
    profile.mapping.add(id=1, memory_start=start, memory_limit=end, file_offset=offset, filename=2, build_id=3)
    profile.location.add(id=1, mapping_id=1, address=frame.native.address)
    profile.sample.add(location_id=[1], value=[1])
    (tmp_path / "p.pb").write_bytes(profile.SerializeToString())
    assert re.search(r"100%.* private\n", go_pprof("-top", "-symbolize=local", tmp_path / "p.pb"))


@pytest.mark.parametrize("kept", [[], ["--keep-symbol=other"]])
def test_a_stripped_library_names_only_what_is_left(library, load, kept):
    at = starts_in(path := library())
    run("strip", *kept, path)
    symbols = symbols_in(load(path))
    names = [symbols.raw_name(at[name]) for name in ("allocate", "other", "private")]
    assert names == ["allocate", "other" if kept else None, None]


@pytest.mark.parametrize("build_id", IDS)
def test_a_linked_debug_file_is_used_only_if_it_belongs_to_the_library(library, load, tmp_path, build_id):
    address = starts_in(path := library(build_id))["private"]
    run("objcopy", f"--add-gnu-debuglink={(debug := split(path))}", path)
    assert symbols_in(target := load(path)).raw_name(address) == "private"
    (tmp_path / ".debug").mkdir()
    debug = debug.rename(tmp_path / ".debug" / debug.name)
    assert symbols_in(target).raw_name(address) == "private"
    split(library(build_id, "-DSWAPPED", name="next.so")).rename(debug)
    assert symbols_in(target).raw_name(address) is None


def test_a_debug_file_is_found_by_build_id_in_either_root_even_for_a_deleted_library(library, load, tmp_path):
    require_root()
    address, build_id = starts_in(path := library())["private"], build_id_of(path)
    (directory := tmp_path / "usr/lib/debug/.build-id" / build_id[:2]).mkdir(parents=True)
    split(path).rename(directory / f"{build_id[2:]}.debug")
    jailed, outside = load("/lib.so", tmp_path), load(path)
    assert symbols_in(jailed).raw_name(address) == "private"
    assert symbols_in(outside).raw_name(address) is None
    path.unlink()
    views = [WithoutPrivileges(outside.pid), Process(jailed.pid)]
    assert Symbols(*image_in(outside.pid, "/lib.so"), views).raw_name(address) == "private"


def test_compressed_symbols_inside_a_library_add_to_its_exports(library, load, tmp_path):
    at = starts_in(path := library())
    run("objcopy", "--strip-all", "--keep-symbol=private", debug := split(path))
    (tmp_path / "mini.xz").write_bytes(lzma.compress(debug.read_bytes()))
    run("objcopy", f"--add-section=.gnu_debugdata={tmp_path}/mini.xz", path)
    symbols = symbols_in(load(path))
    assert [symbols.raw_name(at[name]) for name in ("private", "allocate", "other")] == ["private", "allocate", None]


@pytest.mark.parametrize("hashes", ["gnu", "sysv"])
def test_a_deleted_library_is_read_whole_with_privileges_and_else_from_memory(library, load, hashes):
    require_root()
    at = starts_in(path := library("sha1", f"-Wl,--hash-style={hashes}"))
    target = load(path)
    path.unlink()
    assert symbols_in(target, view=Process).raw_name(at["private"]) == "private"
    symbols = symbols_in(target)
    assert symbols.path == str(path) and symbols.raw_name(at["private"]) is None
    assert {symbols.address_of(name) for name in ("allocate", "allocate64", "__lib_allocate")} == {at["allocate"]}


def test_a_deleted_program_needs_no_privileges(compiled, load, tmp_path):
    require_root()
    target = load(program=(program := shutil.copy(compiled(HOST), tmp_path / "host")), prefix=POWERLESS)
    os.unlink(program)
    script = f"""if True:
        from stillframe.attach.native.symbols import Symbols
        from stillframe.attach.process.procfs import Process
        mapping = (process := Process({target.pid})).file_starts()[0]
        print(Symbols(mapping, process.memory().read(mapping.start, 4096), [process]).address_of("main"))"""
    assert int(run(*POWERLESS, sys.executable, "-c", script)) == starts_in(compiled(HOST))["main"]


@pytest.mark.parametrize("build_id", IDS)
@pytest.mark.parametrize("has_ended", [False, True])
def test_a_file_that_replaced_the_library_is_not_used(library, load, build_id, has_ended):
    address = starts_in(path := library(build_id))["private"]
    target, before = load(path), path.read_bytes()
    library(build_id, "-DSWAPPED", name="next.so").rename(path)
    assert (path.read_bytes()[:4096] == before[:4096]) == (build_id == "none")
    image, views = image_in(target.pid, "/lib.so"), [WithoutPrivileges(target.pid), Process(os.getpid())]
    if has_ended:
        target.kill()
        target.wait()
    assert Symbols(*image, views).raw_name(address) is None
    path.write_bytes(before)
    assert (Symbols(*image, views).raw_name(address) == "private") == (build_id != "none" or not has_ended)


def test_a_build_id_outside_the_first_page_is_compared_too(library, load):
    paths = library(), library("sha1", "-DSWAPPED", name="next.so")
    for path in paths:
        run(Path(sys.executable).with_name("patchelf"), "--set-rpath", "/far" * 2000, path)
    address, build_id, target = starts_in(paths[0])["private"], build_id_of(paths[0]), load(paths[0])
    assert bytes.fromhex(build_id) not in image_in(target.pid, "/lib.so")[1]
    assert symbols_in(target).raw_name(address) == "private"
    paths[1].rename(paths[0])
    assert symbols_in(target).raw_name(address) is None
    assert symbols_in(target).frame(address, address).native.build_id == build_id


def test_a_program_whose_first_page_the_loader_changes_is_recognized(compiled, load, tmp_path):
    program = Path(shutil.copy(compiled(HOST, LIBRARY, "-g", *LAYOUTS["fixed"]), tmp_path / "host"))
    run(Path(sys.executable).with_name("patchelf"), "--add-needed", "libm.so.6", program)
    target = load(program=program)
    assert image_in(target.pid, str(program))[1] != program.read_bytes()[:4096]
    assert symbols_in(target, str(program)).raw_name(starts_in(program)["private"]) == "private"


def test_a_library_is_found_in_another_mount_namespace(library, load):
    theirs, ours = library(name="theirs.so"), library("sha1", "-DSWAPPED")
    target = load(ours, prefix=mounting(theirs, ours))
    image, address = image_in(target.pid, "/lib.so"), starts_in(theirs)["private"]
    assert Symbols(*image, [WithoutPrivileges(target.pid)]).raw_name(address) == "private"
    assert Symbols(*image, [Process(os.getpid())]).raw_name(address) is None


def test_a_library_is_found_after_a_chroot(library, load, tmp_path):
    require_root()
    address = starts_in(library())["private"]
    assert symbols_in(load("/lib.so", tmp_path)).raw_name(address) == "private"


@pytest.mark.parametrize("make", [os.mkfifo, os.mkdir, lambda path: os.symlink(path, path)])
def test_only_a_regular_file_is_opened(library, load, make):
    at, target = starts_in(path := library()), load(path)
    path.unlink()
    make(path)
    with pytest.raises(OSError):
        Process(target.pid).open_file(str(path))
    assert symbols_in(target).raw_name(at["allocate"]) == "allocate"


def test_names_outlive_the_process_and_its_file_and_no_descriptor_is_kept(library, load):
    address, target = starts_in(path := library())["private"], load(path)
    image, view = image_in(target.pid, "/lib.so"), Process(target.pid)
    before = set(os.listdir("/proc/self/fd"))
    symbols = Symbols(*image, [view])
    assert set(os.listdir("/proc/self/fd")) <= before and str(path) not in Path("/proc/self/maps").read_text()
    target.kill()
    target.wait()
    assert Symbols(*image, [view, Process(os.getpid())]).raw_name(address) == "private"
    path.unlink()
    assert symbols.raw_name(address) == "private"


def test_the_vdso_is_named_from_memory(load):
    symbols = symbols_in(load(), "[vdso]")
    address = symbols.address_of("__vdso_clock_gettime")
    assert symbols.frame(address, address)[:2] == ("clock_gettime", "[vdso]")


@pytest.mark.parametrize("head", [b"", b"\x7fELF\x02\x01", b"text" * 1024])
def test_what_is_no_image_has_no_names(load, head):
    mapping, _ = image_in((target := load()).pid, "/libc.so")
    for views in [], [Process(target.pid)]:
        assert Symbols(mapping, head, views).frame(16, 20).function == f"{os.path.basename(mapping.path)}+0x10"


def test_damaged_files_and_names_do_no_harm_under_the_sanitizer(library, tmp_path, scale):
    """Our code is Python. The sanitizer sees the allocations and copies of the interpreter and of the demangler."""
    files = [library(), library("none", "-Wl,--hash-style=sysv", name="plain.so"), library(name="split.so")]
    (tmp_path / "mini.xz").write_bytes(lzma.compress((debug := split(files[2])).read_bytes()))
    run("objcopy", f"--add-section=.gnu_debugdata={tmp_path}/mini.xz", f"--add-gnu-debuglink={debug}", files[2])
    legacy = "_ZN4core3ptr42drop_in_place$LT$alloc..string..String$GT$17h0123456789abcdefE"
    names = [*real_names("_Z"), *real_names("_R")[::10], *real_names("__pyx_"), *[legacy] * 100]
    (tmp_path / "names").write_text("\n".join(names))
    sanitized = {
        "LD_PRELOAD": run("cc", "-print-file-name=libasan.so").strip(),
        "ASAN_OPTIONS": "detect_leaks=0:max_allocation_size_mb=100",
        "PYTHONMALLOC": "malloc",
    }
    command = Path(__file__).with_name("fuzz_symbols.py"), (rounds := scale(150, 5000)), tmp_path / "names", *files
    seen = json.loads(run(sys.executable, *command, env=os.environ | sanitized))
    assert rounds / 10 < seen["named"] < rounds and rounds / 10 < seen["named from memory"] < rounds
    assert rounds < seen["decoded"] < 10 * rounds

"""What the heap probe sees beside Python's allocators, and that it leaves the program as it was."""

import json
import os
import re
import subprocess
from collections import Counter

import pytest

from ci import programs
from stillframe.attach.heap.table import HeapTable
from stillframe.attach.process.procfs import Process
from tests.chance import estimate_near
from tests.harness import (
    STILLFRAME,
    TARGETS,
    Recorded,
    everyday,
    interpreter,
    record,
    require,
    require_root,
    stillframe,
    tool,
    wait_until,
)

MB, MIB, SIZE = 10**6, 1 << 20, 5120
SHARED = "-shared", "-fPIC", "-O1"
ALLOCATORS = {"jemalloc": "libjemalloc.so.2", "tcmalloc": "libtcmalloc_minimal.so.4", "libstdc++": "libstdc++.so.6"}


def preloading(name):
    if not name:
        return {}
    path = subprocess.check_output([tool("cc"), f"-print-file-name={ALLOCATORS[name]}"], text=True).strip()
    return {"LD_PRELOAD": require(os.path.isabs(path) and path, name)}


@pytest.fixture
def native(spawn, compiled, tmp_path):
    """A launcher whose program evaluates each line. `.target` is that program's PID."""

    def native(*flags, name="3.12", preload="", wrapper=(), prefix=()):
        asking = interpreter(name), "-c", "import sysconfig; print(sysconfig.get_path('include'), end='')"
        include = "-I" + subprocess.check_output(asking, text=True)
        compiler = "musl-gcc" if name == "musl" else "cc"
        module = compiled(*SHARED, TARGETS / "foreign.c", include, compiler=compiler, name="foreign.so")
        environment = {
            **os.environ,
            "PYTHONPATH": str(module.parent),
            "PYTHONWARNINGS": "ignore",
            **preloading(preload),
        }
        heap = *STILLFRAME, "heap", "-o", tmp_path / "end.pb.gz", *flags
        command = *prefix, *heap, "--", *wrapper, interpreter(name), TARGETS / "native_heap.py"
        launcher = spawn(*command, stderr=subprocess.PIPE, env=environment)
        launcher.target = launcher.hear()
        return launcher

    return native


def finish(launcher, tmp_path, status=0):
    launcher.stdin.close()
    said = launcher.stderr.read()
    assert launcher.wait() == status, said
    return Recorded(tmp_path / "end.pb.gz", said)


def facts_of(path):
    return json.loads(stillframe("report", path, "--json").stdout)["facts"]


@pytest.mark.parametrize(
    ("name", "preload"), [("3.9", ""), ("debian", "jemalloc"), ("3.15", "tcmalloc"), ("3.14t", ""), ("musl", "")]
)
def test_each_function_of_mallocs_family_counts_once_with_its_callers_labels(native, tmp_path, name, preload):
    launcher = native("--interval", "8k", name=name, preload=preload)
    ways = launcher.ask("family(4000)")
    launcher.ask("python_blocks(4000), call('fill_in_thread', 2000)")
    profile, each = finish(launcher, tmp_path), estimate_near(4000 * SIZE, 4000 * SIZE / 8192)
    assert {way: profile.sum("inuse_space", "family", way=way) for way in ways} == dict.fromkeys(ways, each)
    assert profile.sum("inuse_space", "python_blocks") == each
    assert profile.sum("alloc_space", way="calloc") == estimate_near(8000 * SIZE, 8000 * SIZE / 8192)
    assert profile.sum("inuse_space", "[native]") == estimate_near(20 * MB, 20 * MB / 8192)
    assert profile.sum("inuse_space", allocator="mmap") < MB and "not seen" not in profile.stderr


@pytest.mark.parametrize("preload", ["", *ALLOCATORS])
def test_new_counts_once_and_still_throws(native, compiled, tmp_path, preload):
    launcher = native("--interval", "8k", preload=preload)
    path = compiled(*SHARED, TARGETS / "newing.cpp", compiler="g++")
    assert launcher.ask(f"with_new({str(path)!r}, 2000)") == [1, 0]
    profile = finish(launcher, tmp_path)
    kept = sum(each.values["inuse_space"] for each in profile.samples if each.functions[0] == "with_new")
    assert kept == estimate_near(2000 * 20_120, 2000 * 20_120 / 8192)


def test_a_library_keeps_an_operator_new_of_its_own(native, compiled):
    path = compiled(*SHARED, TARGETS / "newing.cpp", "-DOWN_NEW", compiler="g++")
    assert native().ask(f"with_new({str(path)!r}, 10)") == [1, 20]


def test_an_allocator_that_comes_before_the_probe_is_reported_and_its_mappings_are_not_counted(native, tmp_path):
    script = f'LD_PRELOAD={preloading("jemalloc")["LD_PRELOAD"]}:$LD_PRELOAD exec "$@"'
    launcher = native("--interval", "8k", wrapper=("sh", "-c", script, "sh"))
    launcher.ask("leak_natively(50), python_blocks(4000)")
    profile = finish(launcher, tmp_path)
    assert "not seen: native memory" in profile.stderr and profile.sum("inuse_space", allocator="mmap") == 0
    assert profile.sum("inuse_space", "python_blocks") == estimate_near(4000 * SIZE, 4000 * SIZE / 8192)


@pytest.mark.parametrize("name", ["3.12", "musl"])
def test_a_mapping_counts_by_its_resident_pages_through_every_change(native, tmp_path, name):
    launcher = native("--interval", "32k", name=name)
    left, _ = launcher.ask("mappings(), small_mappings(4000)")
    for profile in record("--pid", launcher.target, command="heap"), finish(launcher, tmp_path):
        assert {way: profile.sum("inuse_space", way=way, allocator="mmap") / MIB for way in left} == left
        assert profile.sum("inuse_space", way="small", allocator="mmap") == estimate_near(4000 * 8192, 2000)


@pytest.mark.parametrize("name", ["3.9", "3.12", everyday("3.15", when=False), "musl"])
def test_native_frames_lie_under_the_python_ones_and_name_a_thread_without_python(native, tmp_path, name):
    launcher = native("--native", "--interval", "32k", name=name)
    launcher.ask("leak_natively(20), call('fill_in_thread', 2000)")
    for profile in record("--pid", launcher.target, command="heap"), finish(launcher, tmp_path):
        heaviest = max(profile.within("leak_natively"), key=lambda each: each.values["inuse_space"])
        assert heaviest.functions[0] == "call" and heaviest.frames[0][1].endswith("foreign.so")
        assert heaviest.functions.index("leak_natively") < heaviest.functions.index("<module>")
        assert profile.sum("inuse_space", "fill_without_python") == estimate_near(20 * MB, 20 * MB / 2**15)
        assert not [file for each in profile.samples for _, file, _ in each.frames if "_probe.so" in file]
    assert re.search(r"% +leak_natively \(.*native_heap.py:\d+\)", profile.stderr)


def test_the_peak_is_kept_after_its_memory_is_freed_and_is_set_beside_the_resident_size(native, tmp_path):
    launcher = native("-o", tmp_path / "end.html")
    launcher.ask("leak_natively(100), spike(300), spike(250), python_blocks(10_000)")
    peak = record("--pid", launcher.target, "--peak", "-o", tmp_path / "peak.pb.gz", command="heap")
    leaked = estimate_near(100 * MB, 100 * MB / 2**19)
    assert peak.types == [("peak_objects", "count"), ("peak_space", "bytes")] and not peak.within("python_blocks")
    assert peak.sum("peak_space", "leak_natively") == leaked
    assert peak.sum("peak_space", "spike") == pytest.approx(300 * MB, abs=2 * MB)
    profile = finish(launcher, tmp_path)
    assert profile.sum("inuse_space", "leak_natively") == leaked and profile.sum("inuse_space", "spike") < 2 * MB
    assert re.search(r"MiB at the peak\n.*\n.*\n +28\d MiB .* spike .*\n.* leak_natively ", profile.stderr)
    for facts in facts_of(tmp_path / "peak.pb.gz"), facts_of(tmp_path / "end.pb.gz"):
        assert facts["heap"]["peak"]["bytes"] == peak.sum("peak_space")
        assert max(facts["heap"]["history"]["live"]) == pytest.approx(peak.sum("peak_space"))  # kept as 32-bit floats
        assert facts["heap"]["peak"]["error"] == pytest.approx((100 * MB * 2**19) ** 0.5, rel=0.3)
        assert 400 * MB < facts["peak_resident"] < 430 * MB and 150 * MB < facts["resident"] < 180 * MB
    assert re.search(r"heap: an estimated \d+ MiB ± .*; resident \d+ MiB, .*unexplained", profile.stderr)


def test_a_block_that_is_resized_after_the_peak_has_its_old_size_there_and_its_new_one_now(native, tmp_path):
    launcher = native("--peak")
    launcher.ask("call('realloc', call('malloc', 10**8), 97 * 10**6)")
    now, peak = record("--pid", launcher.target, command="heap"), finish(launcher, tmp_path)
    assert max(each.values["inuse_space"] for each in now.samples) == pytest.approx(97 * MB, abs=MB + 1)
    assert max(each.values["peak_space"] for each in peak.samples) == pytest.approx(100 * MB, abs=MB + 1)


def test_the_peak_has_a_mapping_that_was_touched_and_unmapped_with_no_allocation_between(native, tmp_path):
    launcher = native("--peak")
    launcher.ask("call('munmap', touch(mapped('brief', 1024), 64), 1024 * MIB), leak_natively(10)")
    assert finish(launcher, tmp_path).sum("peak_space", way="brief", allocator="mmap") == 64 * MIB


def test_the_peak_outlives_sigkill_even_if_the_probe_never_ran_after_the_pages_were_touched(native, tmp_path):
    launcher = native("--peak", "--interval", "16MiB")
    launcher.ask("spike(200), touch(mapped('pool', 1024), 300)")
    wait_until_seen(launcher.target, 300 * MIB)
    os.kill(launcher.target, 9)
    profile = finish(launcher, tmp_path, status=137)
    assert profile.sum("peak_space", way="pool", allocator="mmap") == 300 * MIB
    assert re.search(r"peak resident at least 3\d\d MiB", profile.stderr)


def wait_until_seen(pid, size):
    """Until the launcher has read the process's sizes."""
    table = HeapTable.of(Process(pid))
    wait_until(lambda: table.read().history[-1].live >= size)


def test_the_peak_so_far_is_on_disk_in_case_the_launcher_is_killed_too_and_is_removed_if_not(native, tmp_path):
    launcher, path = native("--peak"), tmp_path / "end.so-far.pb.gz"
    launcher.ask("spike(200)")
    wait_until(lambda: path.exists() and Recorded(path).sum("peak_space", "spike") >= 200 * MB)
    assert finish(launcher, tmp_path).within("spike") and not path.exists()


def test_the_peak_has_all_the_workers_that_ran_together_and_a_killed_one_has_its_own(native, tmp_path):
    launcher = native("--peak", "--subprocesses")
    launcher.ask("kept.append(bytes(10**7))")
    work = "spike(100), os.kill(os.getpid(), signal.SIGSTOP)"
    workers = [launcher.ask(f"os.fork() or ({work})") for _ in range(3)]
    launcher.ask("[os.waitpid(-1, os.WUNTRACED) for _ in range(3)]")
    for worker in workers:
        os.kill(worker, 9)
        next(line for line in launcher.stderr if f"{worker} was killed" in line)
    run, spike = finish(launcher, tmp_path), pytest.approx(100 * MB, abs=2 * MB)
    assert [run.sum("peak_space", "spike", pid=str(each)) for each in workers] == [spike] * 3
    assert "processes: 4, added up" in run.stderr and re.search(r"and [34]\d\.\d MiB of the peak are what", run.stderr)
    assert Recorded(tmp_path / f"end.killed-{worker}.pb.gz").sum("peak_space", "spike") == spike


def test_a_peak_with_mapped_pages_is_found_below_an_earlier_resident_size(native, tmp_path):
    launcher = native("--peak")
    launcher.ask("swell_with_a_file(400)")
    launcher.ask("kept.append(mapped('late', 16384)), spike(1)")
    launcher.ask("(block := call('malloc', 100 * MIB)), touch(kept[0], 100), call('free', block)")
    assert finish(launcher, tmp_path).sum("peak_space", way="late") == 100 * MIB


def test_a_program_under_limits_on_its_address_space_and_its_files_runs_and_its_fork_is_seen():
    script = """import os, resource
for limit in resource.RLIMIT_AS, resource.RLIMIT_FSIZE:
    resource.setrlimit(limit, (100 << 20, 100 << 20))
def fill(): return bytearray(20 << 20)
os.wait() if os.fork() else fill()"""
    profile = record("--subprocesses", "--peak", "--", interpreter("3.12"), "-c", script, command="heap")
    assert profile.sum("peak_space", "fill") >= 20 * MIB and "with no shutdown" not in profile.stderr


def test_a_program_built_with_address_sanitizer_still_starts(tmp_path):
    source = "#include <stdlib.h>\nint main(void) { free(calloc(1, 99)); return 0; }"
    command = tool("cc"), "-fsanitize=address", "-xc", "-", "-o", tmp_path / "checked"
    subprocess.run(command, input=source, text=True, check=True)
    script = '"$0" && exec "$1" -c "kept = bytes(10**7)"'
    assert record("--", "sh", "-c", script, tmp_path / "checked", interpreter("3.12"), command="heap").taken


def test_a_thread_that_is_cancelled_can_still_fork(native):
    assert native(preload="jemalloc").ask("call('fork_when_cancelled')") == 1


def test_in_a_full_table_the_peak_makes_room_for_what_is_live(native, tmp_path):
    launcher = native("--table-size", "64KiB")
    launcher.ask("len([bytes(1 << 20) for _ in range(900)]), kept.extend(bytes(10**7) for _ in range(5))")
    profile = finish(launcher, tmp_path)
    assert profile.sum("inuse_space") >= 50 * MB and re.search(r"table full stood for \d+ MiB", profile.stderr)


@pytest.mark.parametrize(
    ("name", "preload", "flags"),
    [
        ("3.12", "", []),
        ("3.12", "jemalloc", ["--native"]),
        ("musl", "", []),
    ],
)
def test_forks_signals_and_threads_neither_hang_the_program_nor_leave_a_false_leak(
    native, tmp_path, scale, name, preload, flags
):
    launcher = native("--interval", "16k", *flags, name=name, preload=preload)
    assert launcher.ask(f"call('storm', {scale(30, 3000)})") == 0
    profile = finish(launcher, tmp_path)
    assert profile.sum("inuse_space") < 6 * MB < profile.sum("alloc_space") and "probe failed" not in profile.stderr


@pytest.mark.parametrize(
    "module",
    ["ctypes", "fork1", "thread", *(everyday(name, when=False) for name in ("mmap", "subprocess", "threading"))],
)
def test_cpythons_own_tests_pass_under_the_probe(tmp_path, module):
    python = interpreter("debian")
    require(not subprocess.run([python, "-c", "import test.test_fork1"]).returncode, "libpython3-testsuite")
    flags = "--subprocesses", "--native", "--interval", "64k", "-o", tmp_path / "p.pb.gz"
    done = stillframe("heap", *flags, "--", python, "-m", "test", f"test_{module}", cwd=tmp_path)
    assert "SUCCESS" in done.stdout and Recorded(tmp_path / "p.pb.gz").taken > 100


def test_under_gvisor_mappings_are_left_out_and_said_to_be(tmp_path):
    require_root()
    sandbox = tool("runsc"), f"--root={tmp_path}", "--network=none", "--ignore-cgroups", "do"
    script = "import mmap; kept = mmap.mmap(-1, 1 << 30), bytearray(10**8)"
    command = *sandbox, *STILLFRAME, "heap", "--json", "--", interpreter("3.12"), "-c", script
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, cwd=tmp_path)
    assert done.returncode == 0 and "not seen: anonymous mappings" in done.stderr
    largest = json.loads(done.stdout)["samples"][0]
    assert largest["size"] // MB == 100 and largest["frames"] == [
        {"function": "<module>", "file": "<string>", "line": 1}
    ]


@pytest.mark.parametrize("asks_memray", [False, everyday(True, when=False)])
def test_a_data_jobs_peak_is_explained_by_the_lines_that_memray_names(tmp_path, asks_memray):
    python = require(programs.for_data(), "pandas, Arrow and lxml")
    job = TARGETS / "data_job.py", "300000"
    done = stillframe("heap", "--peak", "--depth", 1000, "-o", tmp_path / "p.pb.gz", "--", python, *job)
    profile, ours = Recorded(tmp_path / "p.pb.gz"), Counter()
    of_imports = profile.sum("peak_space", "_find_and_load")
    assert profile.sum("peak_space") - of_imports == pytest.approx(json.loads(done.stdout)["growth"], rel=0.2)
    for each in profile.within("main"):
        ours[each.frames[0][1:]] += each.values["peak_space"]
    steps = "parse_feed", "simulate", "archive", "mul", "read"  # those of memray's first five lines
    assert (
        all(profile.sum("peak_space", each) > 60 * MB for each in steps)
        and profile.sum("peak_space", "to_frame") < 30 * MB
    )
    if not asks_memray:
        return
    subprocess.run([python, "-m", "memray", "run", "-q", "--aggregate", "-o", tmp_path / "m", *job], check=True)
    script = """import json, memray, sys
records = memray.FileReader(sys.argv[1]).get_high_watermark_allocation_records()
stacks = ((each.stack_trace(), each.size) for each in records)
print(json.dumps([(stack[0][1:], size) for stack, size in stacks if any(frame[0] == "main" for frame in stack)]))"""
    theirs = Counter()
    for line, size in json.loads(subprocess.check_output([python, "-c", script, tmp_path / "m"])):
        theirs[tuple(line)] += size
    assert dict(ours.most_common(5)) == {
        line: estimate_near(size, size / 2**19) for line, size in theirs.most_common(5)
    }

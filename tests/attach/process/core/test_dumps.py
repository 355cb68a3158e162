"""A core gives the dump that the live process gave, and says what killed it."""

import json
import os
import re
import signal

import psutil
import pytest

from ci import programs
from stillframe import Core, Signal, Target
from stillframe.attach.process.core.process import CoreProcess
from stillframe.attach.process.procfs import Process
from tests.cores import EVERYTHING, aborted, dumping, gcore, left_by, read
from tests.harness import (
    everyday,
    functions,
    interpreter,
    matrix,
    require,
    require_root,
    stillframe,
    tool,
    wait_until,
    wait_until_parked,
)

VERSIONS = [*programs.TARGETS, "musl"]


def live_dump(pid):
    wait_until_parked(pid)
    return as_a_core_knows_it(Target(pid).dump(**EVERYTHING))


def as_a_core_knows_it(live):
    """A core has no clock, and no descriptors: these programs' main threads read a pipe, and it has only the call."""
    threads = [
        each._replace(waited=None, waits_for={"pipe": "read"}.get(each.waits_for, each.waits_for))
        for each in live.threads
    ]
    return live._replace(threads=threads)


def as_in(live, core):
    """The signal may go to any thread, which is then listed first."""
    found, warnings = read(core, **EVERYTHING)
    assert warnings == []
    order = [each.id for each in live.threads]
    return found._replace(threads=sorted(found.threads, key=lambda each: order.index(each.id)))


@pytest.mark.parametrize("name", VERSIONS)
def test_the_kernels_core_of_a_frozen_process_equals_its_live_dump(start, tmp_path, name):
    target = start(interpreter(name), "frozen.py", **dumping(tmp_path / "cores"))
    live = live_dump(target.pid)
    assert len(live.threads) == 3 and all(each.labels and each.locals for each in live.threads[1:] + live.tasks[-1:])
    assert all(each.frames[0].native for each in live.threads)
    assert as_in(live, aborted(target, tmp_path / "cores")) == live


@pytest.mark.parametrize("name", matrix(VERSIONS, sampled=("3.9", "3.15")))
def test_gcores_core_of_a_frozen_process_equals_its_live_dump_and_claims_no_signal(start, tmp_path, name):
    target = start(interpreter(name), "frozen.py", **dumping(tmp_path / "cores"))
    live = live_dump(target.pid)
    assert as_in(live, core := gcore(target.pid, tmp_path)) == live
    assert Core(core).signal is None


@pytest.mark.parametrize("program", ["parked.py", "tasks.py", "variables.py", "greenlets.py"])
@pytest.mark.parametrize("name", matrix(programs.GEVENT_SERIES, sampled=()))
def test_a_core_has_every_kind_of_frame_task_and_variable(start, tmp_path, name, program):
    python = require(programs.with_gevent(name), "gevent") if program == "greenlets.py" else interpreter(name)
    target = start(python, program, **dumping(tmp_path / "cores"))
    live = live_dump(target.pid)
    assert as_in(live, aborted(target, tmp_path / "cores")) == live


def test_a_core_has_parked_greenlets(start, tmp_path):
    target = start(require(programs.with_gevent("3.12"), "gevent"), "greenlets.py", **dumping(tmp_path / "cores"))
    live = live_dump(target.pid)
    assert len(live.tasks) > 20 and as_in(live, aborted(target, tmp_path / "cores")) == live


@pytest.mark.parametrize("name", ["3.12", everyday("musl", when=False)])
def test_cores_from_a_pid_namespace_have_the_ids_that_their_writer_saw(start, tmp_path, name):
    require_root()
    contained = dumping(tmp_path / "cores", tool("unshare"), "--pid", "--fork", "sh", "-c", '"$@"; exit', "sh")
    target = start(interpreter(name), "frozen.py", **contained)
    python = target.descendants()[-1]
    live = live_dump(python.pid)
    inner = {tid: inner for inner, tid in Process(python.pid).tids_by_inner_id().items()}
    assert as_in(live, gcore(python.pid, tmp_path)) == live

    wait_until_parked(python.pid)
    python.send_signal(signal.SIGABRT)
    core = left_by(target, tmp_path / "cores")
    live = live._replace(pid=2, threads=[each._replace(id=inner[each.id]) for each in live.threads])
    assert as_in(live, core) == live and Core(core).signal.sender == 0


def test_both_kinds_of_core_list_the_mappings_that_the_process_had(start, tmp_path):
    def named(process):
        return [each for each in process.mappings() if each.path.startswith(("/", "[vdso]"))]

    target = start(interpreter("3.12"), "variables.py", **dumping(tmp_path / "cores"))
    live = Process(target.pid)
    wanted, executable = named(live), live.executable()
    code = [each for each in wanted if each.is_executable]
    contents = [live.memory().read(each.start, each.end - each.start) for each in code]
    for core in map(CoreProcess, map(str, (gcore(target.pid, tmp_path), aborted(target, tmp_path / "cores")))):
        assert (named(core), core.executable()) == (wanted, executable)
        assert [core.read(each.start, each.end - each.start) for each in code] == contents


def crash(start, directory, how, name="3.11", **variables):
    options = dumping(directory / "cores")
    options["env"] |= variables
    target = start(interpreter(name), "crashing.py", how, **options)
    wait_until_parked(target.pid)
    target.stdin.close()
    return left_by(target, directory / "cores")


def test_one_command_names_the_request_that_crashed_a_server(start, tmp_path):
    core = crash(start, tmp_path, "fault")
    found = json.loads(stillframe("dump", "--core", core, "--json").stdout)
    crashed, main, waiting = found["threads"]
    assert found["signal"] == {
        "name": "SIGSEGV",
        "number": 11,
        "thread": crashed["id"],
        "address": "0x1234",
        "sender": None,
    }
    assert (crashed["labels"], functions(crashed)[:2]) == ({"endpoint": "/crash"}, ["fault", "Handler.do_GET"])
    assert (waiting["labels"], main["id"], found["cut_off"]) == ({"endpoint": "/wait"}, found["pid"], False)
    assert [each["running"] for each in found["threads"]] == [True, False, False]
    assert stillframe("dump", "--core", core).stdout.splitlines()[1:5] == [
        f"Killed by SIGSEGV in thread {crashed['id']}, at address 0x1234",
        "",
        f'Thread {crashed["id"]} "{crashed["name"]}": took SIGSEGV, running',
        "  labels: endpoint=/crash",
    ]


@pytest.mark.parametrize(
    ("how", "name", "address"), [("fault", "SIGSEGV", 0x1234), ("abort", "SIGABRT", None), ("pretend", "SIGSEGV", None)]
)
def test_a_signal_that_faulthandler_raises_again_has_an_address_only_if_it_was_a_fault(
    start, tmp_path, how, name, address
):
    core = Core(crash(start, tmp_path, how, PYTHONFAULTHANDLER="1"))
    first = core.dump().threads[0]
    assert core.signal == Signal(name, signal.Signals[name], first.id, address, None)
    assert (first.labels, first.frames[0].function) == ({"endpoint": "/crash"}, how)


def test_a_signal_from_another_process_names_its_sender(start, tmp_path):
    target = start(interpreter("3.12"), "variables.py", **dumping(tmp_path / "cores"))
    said = stillframe("dump", "--core", aborted(target, tmp_path / "cores")).stdout
    assert f"Killed by SIGABRT in thread {target.pid}, sent by process {os.getpid()}\n" in said


def test_a_crashed_thread_with_no_python_is_still_listed_first(start, tmp_path):
    core = Core(crash(start, tmp_path, "fault_without_python"))
    first, *others = core.dump().threads
    assert (first.id, first.frames, core.signal.address) == (core.signal.thread, [], 0x1234)
    assert len(others) == 3 and all(each.frames for each in others)


@pytest.mark.parametrize("name", matrix(["3.9", "3.10", "3.11"], sampled=("3.11",)))
def test_a_thread_that_overflowed_its_stack_names_its_request(start, tmp_path, name):
    first = read(crash(start, tmp_path, "overflow", name))[0].threads[0]
    assert first.labels == {"endpoint": "/crash"} and first.frames[0].function.endswith(("descend", "frames]"))


def test_a_recursion_in_c_is_printed_once_with_its_count(start, tmp_path):
    text = stillframe("dump", "--core", crash(start, tmp_path, "overflow_in_c"), "--native").stdout
    assert re.search(r"\| map_next .*\n  \| \.\.\. [0-9,]+ more of the same\n(  \|.*\n)*    overflow_in_c ", text)
    assert text.count("map_next") == 1


def test_a_spoilt_frame_is_marked_and_the_others_are_kept(start, tmp_path):
    found, (warning,) = read(crash(start, tmp_path, "spoil_code"))
    first = found.threads[0]
    wanted = ["fault", "spoil_code", "[unreadable frames]", "BaseHTTPRequestHandler.handle_one_request"]
    assert [frame.function for frame in first.frames[:4]] == wanted
    assert first.labels == {"endpoint": "/crash"} and str(first.id) in warning


def test_a_thread_whose_frames_are_half_linked_shows_none_of_them_but_names_its_request(start, tmp_path):
    found, (warning,) = read(crash(start, tmp_path, "unlink_frame", "3.12"))
    first = found.threads[0]
    assert [frame.function for frame in first.frames] == ["[unreadable frames]"]
    assert (
        first.labels == {"endpoint": "/crash"}
        and f"were being changed, or are damaged, in thread {first.id}" in warning
    )


def test_a_thread_with_broken_python_frames_keeps_the_native_ones_in_which_it_crashed(start, tmp_path):
    found, _ = read(crash(start, tmp_path, "unlink_frame", "3.12"), features=["native"])
    *native, gap, last = found.threads[0].frames
    assert all(frame.native for frame in native) and "ffi_call" in [frame.function for frame in native]
    assert (gap.function, last.function) == ("[missing native frames]", "[unreadable frames]")


def test_a_crash_after_python_has_shut_down_still_gives_the_signal(spawn, tmp_path):
    options = dumping(tmp_path / "cores")
    script = "import ctypes; libc = ctypes.CDLL(None); libc.on_exit(libc.abort, None)"
    target = spawn(*options.pop("prefix"), interpreter("3.12"), "-c", script, **options)
    done = stillframe("dump", "--core", left_by(target, tmp_path / "cores"), "--native")
    assert f"Killed by SIGABRT in thread {target.pid}\n" in done.stdout and "had shut down" in done.stderr
    assert "  | abort (libc.so.6)\n" in done.stdout


@pytest.mark.parametrize("name", ["3.12", "musl"])
def test_registers_tell_running_and_blocked_threads_from_one_that_waits_for_the_gil(start, tmp_path, name):
    target = start(interpreter(name), "rivals.py", **dumping(tmp_path / "cores"))
    wait_until_parked(target.pid)
    print(file=target.stdin, flush=True)

    def states(found):
        return {each.id: (each.state, each.holds_gil) for each in found.threads}

    wanted = [("blocked", False), ("running", True), ("waiting for the GIL", False)]
    wait_until(lambda: sorted(states(Target(target.pid).dump()).values()) == wanted)
    live = states(Target(target.pid).dump())
    target.send_signal(signal.SIGABRT)
    found, _ = read(left_by(target, tmp_path / "cores"))
    assert states(found) == live
    assert [each.held_by for each in found.threads if each.state == "waiting for the GIL"] == ["MainThread"]


def test_a_request_has_no_age_as_a_core_has_no_clock(start, tmp_path):
    target = start(interpreter("3.12"), "frozen.py", "traced", **dumping(tmp_path / "cores"))
    assert live_dump(target.pid).threads[1].age > 0
    assert {each.age for each in read(aborted(target, tmp_path / "cores"))[0].threads} == {None}


def test_a_dump_reads_little_of_a_large_core(spawn, tmp_path):
    options, script = dumping(tmp_path / "cores"), "ballast = b'x' * (64 << 20); print(1, flush=True); input()"
    target = spawn(*options.pop("prefix"), interpreter("3.12"), "-c", script, **options)
    target.hear()
    core = aborted(target, tmp_path / "cores")
    before = psutil.Process().io_counters().read_chars
    assert read(core, **EVERYTHING)[0].threads[0].frames
    assert psutil.Process().io_counters().read_chars - before < 8 << 20 < core.stat().st_size / 8
    core.unlink()

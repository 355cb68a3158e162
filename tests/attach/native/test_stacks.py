"""Native and Python frames in one stack: their order, what is hidden, and what is said to be missing."""

import os
import re
import shutil
import subprocess
from collections import Counter
from pathlib import Path

import pytest

from ci import programs
from stillframe import Profiler, Target
from stillframe.attach.errors import Unsupported
from tests.harness import (
    TARGETS,
    everyday,
    gather,
    interpreter,
    matrix,
    record,
    require,
    require_root,
    stillframe,
    tool,
    wait_until,
    wait_until_parked,
)

GAP = "[missing native frames]"
NATIVE = ["labels", "native"]
SLEEPING = "innermost c_sleep c_nap"
PARKED = f"parked key c_outer c_inner {SLEEPING}"


def build(path, *flags):
    command = [tool("cc"), "-O2", "-shared", "-fPIC", "-pthread", *flags, TARGETS / "native.c", "-o", path]
    subprocess.run(command, check=True)
    return path


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    return build(tmp_path_factory.mktemp("native") / "libnative.so")


def ours(frames):
    """The names of the frames that are from the test's own files, and of stand-ins, outermost first."""
    return " ".join(name for name, file, *_ in reversed(frames) if not file or re.search(r"native\.(py|so)$", file))


def threads_of(process, **options):
    return {each.name: each for each in Target(process.pid).dump(features=NATIVE, **options).threads}


def asleep(process, *names):
    """Gives the threads, once those with these names sleep in C."""

    def if_asleep():
        threads = threads_of(process, locals=True)
        return all("pause" in threads[name].frames[0].function for name in names) and threads

    threads = wait_until(if_asleep, "the threads to fall asleep", 30)
    wait_until_parked(process.pid, [threads[name].id for name in names])
    return threads if all(threads[name].state == "blocked" for name in names) else asleep(process, *names)


@pytest.mark.parametrize("version", programs.TARGETS)
def test_a_sleeper_has_both_kinds_of_frame_in_their_true_order_and_is_not_woken(start, library, version):
    process = start(interpreter(version), "native.py", library, "parked")
    thread = asleep(process, "parked")["parked"]
    before = Path(f"/proc/{process.pid}/task/{thread.id}/schedstat").read_text()
    assert threads_of(process, locals=True, engine="python")["parked"]._replace(waited=thread.waited) == thread
    assert ours(thread.frames) == PARKED and thread.labels == {"tenant": "acme"}
    names = [frame.function for frame in thread.frames]
    assert thread.locals[names.index("key")]["secret"] == "'in key'"
    assert names[-1].endswith("_bootstrap")
    between = names[names.index("key") + 1 : names.index("parked")]
    assert between or version == "debian"  # whose interpreter has no name for its sort
    assert all("sort" in name for name in between), between
    assert not [name for name in names if re.search(r"PyEval|[vV]ectorcall|PyObject_Call", name)]

    profile = gather(process.pid, 20, mode="wall", rate=1000, features=NATIVE)
    assert {ours(each.frames) for each in profile.within("parked")} == {PARKED}
    assert Path(f"/proc/{process.pid}/task/{thread.id}/schedstat").read_text() == before


@pytest.mark.parametrize("version", matrix(programs.TARGETS, ("3.9", "3.11", "3.14")))
def test_every_sample_of_fast_callbacks_is_a_stack_that_can_exist(start, library, version, scale):
    process = start(interpreter(version), "native.py", library, "busy")
    profile = gather(process.pid, scale(1000, 30_000), rate=4000, features=NATIVE)
    whole, seen = "busy busy_key c_outer c_inner leaf c_spin", Counter()
    for sample in profile.within("busy"):
        stack, names = ours(sample.frames).replace(" [garbage collection]", ""), sample.functions
        seen[stack] += sample.count
        assert f"{whole} ".startswith(f"{stack} ") or GAP in stack, sample.frames
        assert sample.labels["tenant"] == "acme"
        if "busy_key" in names and version != "debian" and GAP not in stack:
            assert any("sort" in name for name in names[names.index("busy_key") : names.index("busy")]), names
    assert whole in seen and "busy busy_key" in seen
    assert profile.count(GAP) <= seen.total() / 100, seen


@pytest.mark.parametrize("version", matrix(programs.TARGETS, ("3.9", "3.12")))
def test_where_unwinding_ends_early_the_gap_is_marked_and_the_python_frames_are_whole(start, library, version):
    process = start(interpreter(version), "native.py", library, "without_table", "wrong_table")
    for threads in asleep(process, "without_table", "wrong_table"), threads_of(process, engine="python"):
        for name, function in ("without_table", "c_without_table"), ("wrong_table", "c_with_wrong_table"):
            has_anchors = version not in ("3.9", "3.10")
            expected = f"{name} {GAP} {function} {SLEEPING}" if has_anchors else f"{name} innermost {GAP} c_sleep c_nap"
            assert ours(threads[name].frames) == expected
            assert threads[name].frames[-1].function.endswith("_bootstrap")


def test_a_sleeper_is_unwound_through_functions_that_rely_on_the_frame_pointer(start, tmp_path):
    library = build(tmp_path / "libnative.so", "-fno-omit-frame-pointer", "-DFRAME_POINTERS")
    process = start(interpreter("3.12"), "native.py", library, "parked")
    assert ours(asleep(process, "parked")["parked"].frames) == PARKED


@pytest.mark.parametrize(
    ("scene", "stack"),
    [
        ("handler", "handler c_signal_on_another_stack c_handler c_spin"),
        ("generated", f"generated {GAP} [generated code]"),
    ],
)
def test_a_signal_handler_on_its_own_stack_and_code_in_no_file(start, library, scene, stack):
    process = start(interpreter("3.12"), "native.py", library, scene)
    wait_until(lambda: ours(threads_of(process)[scene].frames) == stack, "the scene", 30)
    profile = gather(process.pid, 50, rate=1000, features=NATIVE)
    assert {ours(sample.frames) for sample in profile.within(scene)} == {stack}


def test_threads_with_no_python_have_their_native_stacks_and_their_kernel_names(start, library):
    process = start(interpreter("3.12"), "native.py", library, "foreign")
    stacks = {"c-sleeper": "c_sleeper c_sleep c_nap", "c-spinner": "c_spinner c_spin"}

    def dumped(engine):
        return {name: ours(each.frames) for name, each in threads_of(process, engine=engine).items() if name in stacks}

    wait_until(lambda: dumped("c") == stacks, "both threads", 30)
    assert dumped("python") == stacks
    assert not [each for each in Target(process.pid).dump().threads if each.name in stacks]
    profile = gather(process.pid, lambda so_far: so_far.count("c_spin") > 20, mode="wall", rate=1000, features=NATIVE)
    found = {(sample.labels.get("thread_name"), ours(sample.frames)) for sample in profile.samples}
    assert {each for each in found if each[0] in stacks} == set(stacks.items())


@pytest.mark.parametrize("version", ["3.9", everyday("3.10", when=False), "3.13"])
def test_a_greenlets_stack_ends_where_the_greenlet_began(start, library, version):
    process = start(require(programs.with_gevent(version), "gevent"), "native.py", library, "in_greenlet")
    frames = asleep(process, "in_greenlet")["in_greenlet"].frames
    assert ours(frames) == PARKED and frames[-1].function == "parked"


@pytest.mark.parametrize("version", matrix(programs.SERIES, ("3.9", "3.14")))
def test_a_collection_begins_inside_the_native_function_that_set_it_off(start, library, version):
    process = start(interpreter(version), "native.py", library, "collecting")
    frames = asleep(process, "collecting")["collecting"].frames
    assert ours(frames).replace("Cycle.", "") == f"collecting c_outer c_inner [garbage collection] __del__ {SLEEPING}"
    process = start(interpreter(version), "native.py", library, "marking")
    profile = gather(process.pid, lambda so_far: so_far.count("[garbage collection]") > 50, rate=1000, features=NATIVE)
    stacks = {ours(each.frames) for each in profile.within("[garbage collection]")}
    assert stacks == {"marking c_outer c_inner [garbage collection]"}


def test_forked_workers_share_their_frames(start):
    process = start(interpreter("3.12"), "prefork.py", 2, 10, 30)
    profile = gather(process.pid, 0, process.ask, rate=1000, features=NATIVE)
    assert len(profile.time_by("pid", "builtin_sum")) > 10 and profile.count(GAP) <= profile.taken / 100


def test_with_only_cap_sys_ptrace_another_users_sleepers_have_a_gap_and_a_warning(spawn):
    require_root()
    switch = [tool("setpriv"), "--reuid=65534", "--regid=65534", "--clear-groups"]
    process = spawn(*switch, interpreter("debian"), "-c", (TARGETS / "busy.py").read_text(), 1, 1, cwd="/")
    process.hear()
    prefix = [tool("setpriv"), "--inh-caps=-all", "--bounding-set=-all,+sys_ptrace"]
    profile = record("--pid", process.pid, "--native", "--mode", "wall", cpu=0.2, prefix=prefix)
    assert profile.stderr.count("add CAP_DAC_READ_SEARCH") == 1
    by_state = {(each.labels["state"], each.functions[0] == GAP) for each in profile.samples if each.count}
    assert {has_gap for state, has_gap in by_state if state == "blocked"} == {True}
    assert not [each for each in profile.within("spin") if GAP in each.functions]
    assert "add CAP_DAC_READ_SEARCH" in stillframe("dump", "--pid", process.pid, "--native", prefix=prefix).stderr


def test_a_library_that_takes_anothers_address_never_gets_its_names(start, library, tmp_path):
    for name in "first", "other":
        build(tmp_path / f"{name}.so", f"-DSPIN={name}_spin")
    process = start(interpreter("3.12"), "native.py", shutil.copy(library, tmp_path), "reloading")

    def has_both(so_far):
        return min(so_far.count("first_spin"), so_far.count("other_spin")) > 100

    profile = gather(process.pid, has_both, rate=1000, features=NATIVE)
    for name in "first", "other":
        assert all(f"in_{name}" in sample.functions for sample in profile.within(f"{name}_spin"))


def test_a_launched_command_gets_its_names_though_it_soon_ends(tmp_path):
    code = "import zlib, os, time\nwhile time.process_time() < 0.3: zlib.compress(os.urandom(50000))"
    path = tmp_path / "p.folded"
    done = stillframe("record", "--native", "-r", 1000, "-o", path, "--", interpreter("3.12"), "-c", code)
    assert "libz.so" in done.stderr and re.search(r"<module> [^;]*;zlib_compress", path.read_text())


def test_native_frames_at_shutdown_are_under_its_stand_in(tmp_path):
    code = "import gc\ngc.disable()\nkept = [[] for _ in range(2_000_000)]\nkept.append(kept)"
    stillframe(
        "record", "--native", "-r", 1000, "-o", path := tmp_path / "p.folded", "--", interpreter("3.12"), "-c", code
    )
    assert re.search(r"^\[interpreter shutdown\];.*\[garbage collection\];.*libpython", path.read_text(), re.MULTILINE)


def test_on_musl_which_has_no_unwind_tables_the_python_frames_stay_whole(start):
    profile = gather(start(interpreter("musl"), "busy.py").pid, 100, rate=1000, features=NATIVE)
    assert profile.count("spin") >= 50
    assert {sample.functions[-1] for sample in profile.within("spin")} == {"<module>"}


def test_without_a_stop_a_running_thread_has_a_gap_for_its_native_frames(start, library):
    process = start(interpreter("3.12"), "native.py", library, "handler")
    assert (
        "only by stopping it" in stillframe("record", "-p", process.pid, "--native", "--nonblocking", status=2).stderr
    )
    wait_until(lambda: "c_spin" in ours(threads_of(process)["handler"].frames), "the scene", 30)
    assert ours(threads_of(process, nonblocking=True)["handler"].frames) == f"handler {GAP}"


def test_another_processor_is_refused_by_name(monkeypatch):
    monkeypatch.setattr(os, "uname", lambda: os.uname_result(("Linux", "host", "6.1", "1", "aarch64")))
    with pytest.raises(Unsupported, match="need x86-64, and this machine is aarch64"):
        Profiler(os.getpid(), features=NATIVE)

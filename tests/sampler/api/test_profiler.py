"""The public classes, on real processes."""

import json
import os
import re
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest

import stillframe
from stillframe import Profile, Profiler, Target
from tests.harness import ROOT, TARGETS, interpreter, sampled, status_of, tool, wait_until, wait_until_parked

PATIENT = {"rate": 500, "max_hold": 10}


@pytest.fixture
def target(start):
    return start(interpreter("3.12"), "phases.py")


def phases(profile):
    return set(profile.group_by("phase")) - {None}


def enter_phase(target, name, recording):
    target.ask(name)
    wait_until(lambda: name in phases(recording.profile()))


def helper_of(profiler):
    return psutil.Process(profiler._worker.session.helper_pid)


def test_start_stop_pause_and_resume_say_whether_they_did_anything(target):
    profiler = Profiler(target.pid, **PATIENT)
    assert not (profiler.is_active or profiler.is_paused or profiler.stop() or profiler.pause() or profiler.resume())
    for _ in range(2):
        assert profiler.start() and not profiler.start() and profiler.is_active and not profiler.resume()
        helper = helper_of(profiler)
        wait_until(lambda: profiler.statistics.taken)
        assert profiler.pause() and profiler.is_paused and profiler.is_active and profiler.wait(0)
        assert not profiler.pause() and not profiler.start() and profiler.is_paused
        assert profiler.resume() and not profiler.is_paused and not profiler.wait(0)
        recording = profiler.start_recording()
        assert not profiler.stop() and profiler.is_active and recording.is_active and not profiler.is_paused
        assert recording.stop() and not recording.stop() and not recording.is_active and profiler.is_paused
        assert profiler.stop() and not profiler.is_active and not profiler.is_paused and not helper.is_running()


@pytest.mark.parametrize("mode", ["cpu", "wall"])
def test_overlapping_recordings_each_have_their_own_span_and_the_gap_has_no_samples(target, mode):
    with Profiler(target.pid, mode=mode, **PATIENT) as profiler:
        target.ask("only a")
        a = profiler.start_recording()
        enter_phase(target, "only a", a)
        profiler.add_marker("in a")
        target.ask("both")
        b = profiler.start_recording()
        enter_phase(target, "both", b)
        profiler.add_marker("in both")
        of_a = a.profile()
        a.stop()
        enter_phase(target, "only b", b)
        of_b = b.profile()
        b.stop()

        before = profiler.statistics
        target.ask("gap")
        profiler.add_marker("in the gap")
        time.sleep(0.3)
        target.ask("c")
        assert profiler.is_paused and profiler.statistics[:4] == before[:4] and before.buffered == 0
        c = profiler.start_recording()
        enter_phase(target, "c", c)
        of_c = c.profile()
        assert profiler.statistics.taken - before.taken >= sum(each.values[0] for each in of_c.samples())

    assert [phases(each) for each in (of_a, of_b, of_c)] == [{"only a", "both"}, {"both", "only b"}, {"c"}]
    assert [[marker.name for marker in each.markers] for each in (of_a, of_b, of_c)] == [
        ["in a", "in both"],
        ["in both"],
        [],
    ]
    for recording, profile in (a, of_a), (b, of_b), (c, of_c):
        assert all(0 <= each.timestamp - recording.start_time < profile.duration for each in profile.samples())
    if mode == "wall":  # a sample that stands for a long sleep does not reach back into the gap
        assert 0 < of_c.filter(thread_name="parked").total <= of_c.duration
    end_of_a = a.start_time + of_a.duration
    # Time that was unsampled as `a` ended may have gone to a later sample.
    shared = [each for each in of_a.samples() if each.values[0] and each.timestamp >= b.start_time]
    assert shared == [each for each in of_b.samples() if each.values[0] and each.timestamp < end_of_a] != []


def test_once_the_last_recording_stops_the_target_is_not_touched_and_no_string_is_held(target, spawn, tmp_path):
    script = f"""
import sys, stillframe
with stillframe.Profiler({target.pid}, rate=500) as profiler:
    with profiler.start_recording() as recording:
        while not any(each.values[0] for each in recording.profile().samples()):
            pass
        session = profiler._worker.session
        held = len(session.recorder.ring.strings), len(session.code_strings)
    print([*held, len(session.recorder.ring.strings), len(session.code_strings), session.helper_pid], flush=True)
    input()
    profiler.start_recording().profile()
    print(0, flush=True)
    input()
"""
    user = spawn(sys.executable, "-c", script)
    in_ring, in_cache, *after, helper = user.hear()
    assert in_ring > 5 and in_cache > 3 and after == [0, 0]
    calls = "trace=ptrace,process_vm_readv,pread64,openat,getdents64"
    log = tmp_path / "calls"
    tracer = spawn(
        tool("strace"), "-f", "-e", calls, "-o", log, "-p", user.pid, "-p", helper, stderr=subprocess.DEVNULL
    )
    wait_until(lambda: {status_of(each)["TracerPid"] for each in (user.pid, helper)} == {str(tracer.pid)})
    time.sleep(1.3)  # longer than the longest pause between looks at what it imports
    assert log.read_text() == ""
    user.ask()
    wait_until(lambda: "process_vm_readv" in log.read_text())


def test_a_flight_recorder_is_read_without_a_break_and_says_that_it_lost_its_start(target):
    with Profiler(target.pid, buffer=60_000, rate=2000, max_hold=10) as profiler:
        flight, whole = profiler.start_recording(), profiler.start_recording(keep_totals=True)
        wait_until(lambda: flight.profile().lost_start and profiler.statistics.taken > 600)
        assert not profiler.is_paused and 50_000 < profiler.statistics.buffered <= 60_000
        profiler.pause()
        recent, everything = flight.profile(), whole.profile()
        assert any(line.startswith("start lost") for line in recent.comments) and not everything.lost_start
        assert 100 < sampled(recent) < 210 and sampled(everything) > 550
        assert any(line.startswith(f"samples: {sampled(everything)} taken") for line in everything.comments)
        assert recent.duration < everything.duration


@pytest.mark.parametrize("buffer", [0, 10**6])
def test_cuts_leave_no_gap_and_no_overlap(target, buffer):
    profiler = Profiler(target.pid, buffer=buffer, rate=5000, max_hold=10)
    recording = profiler.start_recording(keep_totals=True)
    with profiler:
        first, parts = recording.start_time, []
        while len(parts) < 50 or profiler.statistics.taken < 300:
            parts.append(recording.cut())
        assert sum(part.duration for part in parts) == recording.start_time - first
        profiler.pause()
        assert sum(map(sampled, [*parts, recording.cut()])) == profiler.statistics.taken


def test_a_stopped_recording_has_no_data_and_a_failed_write_loses_none(target, tmp_path):
    with Profiler(target.pid, **PATIENT) as profiler:
        recording = profiler.start_recording()
        enter_phase(target, "one", recording)
        assert json.loads(recording.text())["threads"] and ";spin (" in recording.text("Folded")
        for path in tmp_path / "missing" / "p.pb.gz", tmp_path / "p.txt":
            with pytest.raises(stillframe.ProfileError):
                recording.stop_and_write(path)
        written = recording.stop_and_write(tmp_path / "p.pb.gz")
        assert Profile.load(tmp_path / "p.pb.gz").total == written.total > 0 and not recording.is_active
        for ask in (
            recording.profile,
            recording.text,
            recording.cut,
            lambda: recording.stop_and_write(tmp_path / "q.html"),
        ):
            with pytest.raises(RuntimeError, match="has stopped"):
                ask()
        assert os.listdir(tmp_path) == ["p.pb.gz"]


def test_markers_are_on_the_samples_clock(target):
    with Profiler(target.pid, **PATIENT) as profiler:
        early = time.monotonic_ns()
        recording, payload = profiler.start_recording(), {"users": [1, 2]}
        profiler.add_marker("began before it", start=early)
        start = time.monotonic_ns()
        enter_phase(target, "marked", recording)
        target.ask("after")
        profiler.add_marker("interval", payload, start=start)
        profiler.add_marker("instant")
        payload["users"].append(3)
        enter_phase(target, "after", recording)
        profile = recording.profile()
        for bad, error in (
            ({"start": start + 1, "end": start}, ValueError),
            ({"start": time.time_ns()}, ValueError),
            ({"end": time.time_ns()}, ValueError),
            ({"start": time.monotonic()}, TypeError),
            ({"payload": {"a": object()}}, TypeError),
            ({"payload": {"a": "x" * 70_000}}, ValueError),
        ):
            with pytest.raises(error):
                profiler.add_marker("bad", **bad)
    interval, instant = profile.markers
    assert (interval.payload, instant.end, instant.payload) == ({"users": [1, 2]}, None, {})
    inside = [start < each.timestamp < interval.end for each in profile.filter(phase="marked").samples()]
    assert inside and all(inside[:-1])  # a sample's time is taken just after its thread is released


def test_data_outlives_the_target_and_the_helper(start):
    for victim in "target", "helper":
        target = start(interpreter("3.12"), "phases.py")
        with Profiler(target.pid, **PATIENT) as profiler:
            recording = profiler.start_recording()
            enter_phase(target, "last", recording)
            target.kill() if victim == "target" else helper_of(profiler).kill()
            assert profiler.wait(30) and not profiler.is_active and not profiler.is_paused and not profiler.resume()
            assert "last" in phases(recording.profile()) and recording.profile().libraries
            assert (profiler.error is None) == (victim == "target")
            with pytest.raises(stillframe.AttachError):
                profiler.start_recording()


def test_threads_are_chosen_by_name_pattern_or_id(target):
    ids = {thread.name: thread.id for thread in Target(target.pid).dump().threads}
    for threads, expected in ("spin*", {"spinner"}), ([ids["parked"], "MainThread"], {"parked", "MainThread"}):
        with Profiler(target.pid, mode="wall", threads=threads, **PATIENT) as profiler:
            recording = profiler.start_recording()
            wait_until(lambda: sampled(recording.profile()) > 20)  # noqa: B023
            assert {each.labels["thread_name"] for each in recording.profile().samples() if each.values[0]} == expected


def test_features_say_what_is_read_and_what_the_target_has(start, target):
    assert Profiler(target.pid).supported_features == {"labels", "auto_labels", "native"}
    tasks = start(interpreter("3.12"), "tasks.py")
    wait_until_parked(tasks.pid)
    with Profiler(tasks.pid, features=["TASKS"], **PATIENT) as profiler:
        assert profiler.features == {"tasks"}
        assert profiler.supported_features == {"labels", "auto_labels", "native", "tasks"}
        recording = profiler.start_recording()
        suspended = wait_until(lambda: [*recording.profile().filter(state="suspended").samples()])
    assert all(each.thread is None and "case" not in each.labels for each in suspended)


def test_libraries_have_the_ranges_and_build_ids_of_their_files(target):
    libraries = Profiler(target.pid).libraries
    maps = Path(f"/proc/{target.pid}/maps").read_text()
    assert len(libraries) == len(re.findall(r" r.x. .* /", maps)) and any("/libc.so" in each.path for each in libraries)
    for library in libraries:
        assert re.search(
            rf"0*{library.start:x}-0*{library.end:x} r-xp {library.offset:08x} .* {re.escape(library.path)}\n", maps
        )
        notes = subprocess.check_output([tool("readelf"), "-n", library.path], text=True)
        assert library.build_id == "".join(re.findall(r"Build ID: (\w+)", notes))


def test_a_command_is_started_signalled_and_waited_for():
    command = [interpreter("3.12"), TARGETS / "busy.py"]
    with Profiler(command=command, **PATIENT) as profiler:
        try:
            recording = profiler.start_recording()
            wait_until(lambda: recording.profile().filter(tenant="acme").total)
            assert profiler.command.wait(0) is None and psutil.Process(profiler.pid).cmdline() == [*map(str, command)]
        finally:
            profiler.command.send_signal(signal.SIGTERM)
        assert profiler.command.wait(30) == profiler.command.returncode == -signal.SIGTERM and profiler.wait(30)
    with pytest.raises(stillframe.AttachError, match="cannot run"):
        Profiler(command=["no-such-program"]).start()


def test_a_duration_ends_the_sampling(target):
    profiler = Profiler(target.pid, duration=0.2)
    recording = profiler.start_recording()
    with profiler:
        assert profiler.wait(30) and not profiler.is_active and recording.profile().duration >= 0.2e9


def test_many_threads_share_a_profiler(target):
    with Profiler(target.pid, **PATIENT) as profiler, ThreadPoolExecutor(6) as pool:

        def record(number):
            with profiler.start_recording() as recording:
                profiler.add_marker(str(number))
                profile = wait_until(lambda: (each := recording.profile()).total and each)
            return str(number) in [marker.name for marker in profile.markers]

        assert all(pool.map(record, range(60))) and profiler.is_paused


def test_a_program_profiles_itself_and_its_forked_child_leaves_the_profiler_alone():
    script = """
import os, stillframe
def own_work():
    while not any("<genexpr>" in each.stack[0].function for each in recording.profile().samples()):
        sum(n for n in range(100_000))
with stillframe.Profiler(os.getpid(), rate=500, max_hold=10) as profiler:
    recording = profiler.start_recording()
    if child := os.fork():
        assert os.waitpid(child, 0)[1] == 0
        own_work()
    else:
        assert not profiler.is_active and not recording.is_active and profiler.wait()
        try:
            recording.profile()
        except RuntimeError as error:
            print(error)
"""
    done = subprocess.run([sys.executable, "-W", "ignore", "-c", script], capture_output=True, text=True, timeout=100)
    assert (done.returncode, done.stderr) == (0, "") and "after a fork" in done.stdout


def test_starting_and_stopping_leaks_no_descriptor_thread_or_child(target):
    def use():
        with Profiler(target.pid) as profiler:
            profiler.start_recording().profile()

    def usage():
        return psutil.Process().num_fds(), psutil.Process().num_threads(), len(psutil.Process().children())

    use()
    first = usage()
    for _ in range(5):
        use()
    wait_until(lambda: all(now <= before for now, before in zip(usage(), first, strict=True)), "them to be released")


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"pid": None}, ValueError, "either a PID"),
        ({"pid": None, "command": "python app.py"}, ValueError, "list of words"),
        ({"pid": "12"}, TypeError, "a PID is an int"),
        ({"pid": 0}, ValueError, "not a PID"),
        ({"rate": float("nan")}, ValueError, "from 0.1 to 10000"),
        ({"duration": "30s"}, TypeError, "number of seconds"),
        ({"mode": "heap"}, ValueError, "cpu, wall, gil"),
        ({"mode": "cpu", "features": "tasks"}, ValueError, "mode='wall'"),
        ({"features": ["js"]}, ValueError, "labels, auto_labels, tasks"),
        ({"labels": {"tenant": "a..b"}}, ValueError, "Put a name after each dot"),
        ({"buffer": -1}, ValueError, "bytes"),
    ],
)
def test_bad_arguments_are_refused_at_once(arguments, error, message):
    with pytest.raises(error, match=message):
        Profiler(**{"pid": os.getpid(), **arguments})


def test_a_failed_start_raises_and_leaves_the_profiler_stopped(spawn):
    sleeper = spawn("sh", "-c", "echo 0; read _")
    sleeper.hear()
    profiler = Profiler(sleeper.pid)
    with pytest.raises(stillframe.Unsupported, match="not a Python process"):
        profiler.start_recording()
    sleeper.kill()
    sleeper.wait()
    with pytest.raises(stillframe.TargetGone):
        profiler.start()
    assert not profiler.is_active


def test_a_dump_has_threads_with_frames_and_labels(start):
    target = start(interpreter("3.13"), "busy.py", 3, 1)
    dump = wait_until(
        lambda: (
            (each := Target(target.pid).dump(labels={"who": "profile_labels.tenant"}, locals=True))
            .threads[0]
            .frames[0]
            .function
            == "spin"
            and each
        )
    )
    main = dump.threads[0]
    assert (dump.pid, dump.python[:5], len(dump.threads), dump.tasks) == (target.pid, "3.13.", 2, [])
    assert (main.id, main.state, main.labels) == (target.pid, "running", {"tenant": "acme", "who": "acme"})
    assert main.locals[1] == {"levels": "1"}


def test_an_application_may_have_modules_named_like_our_folders(tmp_path):
    for name in "attach", "sampler":
        (tmp_path / f"{name}.py").write_text("OWN = True")
    script = "import attach, sampler; from stillframe import *; print(attach.OWN, sampler.OWN, Profiler.__name__)"
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("True True Profiler\n", "")


def test_the_docs_examples_run_and_name_everything_that_is_public(spawn, tmp_path):
    page = (ROOT / "docs/library.md").read_text()
    shop = spawn(interpreter("3.12"), ROOT / "docs/examples/shop.py")
    script = f"pid, port = {shop.pid}, {shop.hear()}\n" + "".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL))
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "") and script.count("assert ") >= 5
    manual = "".join(path.read_text() for path in (ROOT / "docs").glob("*.md"))
    for name in stillframe.__all__:
        members = [each for each in getattr(getattr(stillframe, name), "__dict__", ()) if not each.startswith("_")]
        assert [each for each in (name, *members) if not re.search(rf"`[^`\n]*\b{each}\b[^`\n]*`", manual)] == []

from collections import Counter

import pytest

from tests.harness import (
    apart,
    finished,
    interpreter,
    pin,
    record,
    start_recording,
    status_of,
    threads_by_name,
    wait_until_parked,
)

SHAPES = ["steady", "bursts", "released", "short_calls", "periodic", "thread_per_request", "pool", "crowded"]


def measure(spawn, target, path, *flags):
    """The profile, and the CPU time that the target itself measured meanwhile."""
    recording = start_recording(spawn, path, "--pid", target.pid, "--max-hold", "10s", *flags)
    before = target.ask()
    profile = finished(recording, path)
    return profile, {key: value - before[key] for key, value in target.ask().items()}


@pytest.mark.parametrize("shape", SHAPES)
def test_two_labels_that_burn_three_to_one_come_out_within_three_points(start, spawn, tmp_path, shape):
    target = start(interpreter("3.12"), "burn.py", shape)
    times, truth, taken, resting = Counter(), Counter(), 0, 0
    while taken < 8000:  # three points are then over six standard errors, however slow the machine is
        profile, measured = measure(spawn, target, tmp_path / f"{taken}.pb.gz", "-d", 5, "-r", 1000)
        assert profile.taken > 0
        times.update(profile.time_by("tenant"))
        truth.update(measured)
        taken, resting = taken + profile.taken, resting + sum(sample.time for sample in profile.within("rest"))
    true_share = truth["heavy"] / (truth["heavy"] + truth["light"])
    print(shape, true_share, times["heavy"] / (times["heavy"] + times["light"]), truth, times, profile.stderr)
    assert true_share == pytest.approx(0.75, abs=0.05)
    assert times["heavy"] / (times["heavy"] + times["light"]) == pytest.approx(true_share, abs=0.03)
    assert times.total() / 1e9 == pytest.approx(truth["process"], rel=0.1)
    assert resting < 0.06 * times.total()


def test_a_thread_that_was_woken_and_waits_for_a_cpu_is_not_charged(spawn):
    """`work` wakes the other thread and keeps their one CPU, so that one is runnable in `nap` for many ticks."""
    script = """import os, threading, time
ping, pong = os.pipe(), os.pipe()
def nap():
    os.read(ping[0], 1)
def answer():
    while True:
        nap()
        os.write(pong[1], b"!")
def work(end):
    os.write(ping[1], b"?")
    while time.perf_counter() < end:
        pass
os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
threading.Thread(target=answer).start()
print(0, flush=True)
while True:
    work(time.perf_counter() + 0.0015)
    os.read(pong[0], 1)"""
    with apart() as cpus:
        (target := spawn(interpreter("3.12"), "-c", script)).hear()
        pin(target.pid, cpus)
        profile = record("--pid", target.pid, "-d", 1, "-r", 4000, "--nonblocking")  # a stop would free the CPU
    assert profile.count("nap") < 0.1 * profile.count("work")


def test_what_a_thread_did_before_the_recording_does_not_get_its_waits_charged(spawn, engine):
    """A pool's threads were all preempted long ago. Now each in turn is woken, and waits for our own CPU."""
    script = """import os, threading, time
pings, pong, ready = [os.pipe() for _ in range(40)], os.pipe(), threading.Barrier(41)
def nap(ping):
    os.read(ping, 1)
def answer(ping):
    while "nonvoluntary_ctxt_switches:\\t0" in open("/proc/thread-self/status").read():
        os.sched_yield()
    ready.wait()
    while True:
        nap(ping)
        os.write(pong[1], b"!")
def work(ping, end):
    os.write(ping, b"?")
    while time.perf_counter() < end:
        pass
os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
for ping, _ in pings:
    threading.Thread(target=answer, args=[ping]).start()
ready.wait()
print(0, flush=True)
while True:
    for _, ping in pings:
        work(ping, time.perf_counter() + 0.0015)
        os.read(pong[0], 1)"""
    with apart() as cpus:
        prefix = ["taskset", "-c", *map(str, cpus)]
        (target := spawn(*prefix, interpreter("3.12"), "-c", script)).hear()
        profile = record("--pid", target.pid, "-d", 1.5, "--nonblocking", "--engine", engine, prefix=prefix)
    assert profile.count("nap") < 0.1 * profile.count("work")


def test_the_python_engine_charges_c_code_that_released_the_gil(start, spawn, tmp_path):
    target = start(interpreter("3.12"), "burn.py", "released_by_amount")
    profile, _ = measure(spawn, target, tmp_path / "p.pb.gz", "-d", 8, "--engine", "python")
    times = profile.time_by("tenant")
    assert times["heavy"] / times.total() == pytest.approx(0.75, abs=0.15)


def test_cpu_mode_charges_c_code_without_the_gil_and_gil_mode_does_not(start, engine):
    target = start(interpreter("3.11"), "states.py")
    flags = ("--pid", target.pid, "-d", 1, "--engine", engine)
    cpu, gil = record(*flags), record(*flags, "--mode", "gil")
    assert cpu.types == [("samples", "count"), ("cpu", "nanoseconds")]
    assert cpu.count("work_in_c") > 0.25 * cpu.taken and cpu.count("compete") > 0.25 * cpu.taken
    assert gil.count("compete") > 0.9 * gil.taken > 0
    assert cpu.count("block") == gil.count("work_in_c") == gil.count("block") == 0


@pytest.mark.parametrize("name", ["3.9", "3.12", "3.15", "debian", "musl"])
def test_wall_mode_tells_running_from_waiting_for_the_gil_from_blocked(start, name, engine):
    target = start(interpreter(name), "states.py", *["no hashing"] * (name == "musl"))
    profile = record("--pid", target.pid, "-d", 1, "--mode", "wall", "--engine", engine)
    assert profile.types == [("samples", "count"), ("wall", "nanoseconds")]
    assert set(profile.time_by("state", "block")) == {"blocked"}
    assert profile.time_by("state", "block").total() == pytest.approx(1e9, rel=0.1)
    competing = profile.time_by("state", "compete")
    assert competing["running"] > 0.3 * competing.total() and competing["waiting for the GIL"] > 0.2 * competing.total()
    assert competing["blocked"] < 0.1 * competing.total()
    if name != "musl":
        assert set(profile.time_by("state", "work_in_c")) == {"running"}


@pytest.mark.parametrize("mode", ["cpu", "wall"])
def test_a_parked_thread_is_never_stopped_and_keeps_its_stack_and_label(start, mode, engine):
    target = start(interpreter("3.13"), "busy.py", 1, 30)
    parked = [thread["id"] for name, thread in threads_by_name(target.pid).items() if name.startswith("parked")]

    def switches():
        return [status_of(target.pid, tid)["voluntary_ctxt_switches"] for tid in parked]

    wait_until_parked(target.pid, parked)
    before = switches()
    profile = record("--pid", target.pid, "-d", 1.5, "--mode", mode, "--engine", engine)
    assert switches() == before and len(parked) == 30
    times = profile.time_by("parked", "park")
    assert set(times) == ({str(number) for number in range(30)} if mode == "wall" else set())
    assert all(time == pytest.approx(1.5e9, rel=0.1) for time in times.values())


@pytest.mark.parametrize("parked", [0, 20])
def test_a_process_that_was_dormant_is_seen_as_soon_as_it_works(spawn, tmp_path, parked):
    script = f"""import threading, time
for _ in range({parked}):
    threading.Thread(target=threading.Event().wait, daemon=True).start()
def work(end):
    while time.thread_time() < end:
        sum(range(1000))
print(0, flush=True)
input()
time.sleep(1.5)
work(time.thread_time() + 0.2)
time.sleep(0.4)"""
    (target := spawn(interpreter("3.12"), "-c", script)).hear()
    recording = start_recording(spawn, tmp_path / "p.pb.gz", "--pid", target.pid, "-r", 1000)
    target.communicate("\n")
    profile = finished(recording, tmp_path / "p.pb.gz")
    assert profile.count("work") > 50 and profile.time_by("tenant", "work")[None] == pytest.approx(2e8, rel=0.15)

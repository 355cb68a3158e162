import pytest

from ci import shares
from stillframe import Profile
from stillframe.attach.process.procfs import cpu_time
from tests.chance import at_most, share_near
from tests.harness import (
    apart,
    everyday,
    finished,
    gather,
    interpreter,
    matrix,
    pin,
    record,
    report,
    start_recording,
    status_of,
    stillframe,
    threads_by_name,
    wait_until_parked,
)

SHAPES = ["steady", "bursts", "released", "short_calls", "periodic", "thread_per_request", "pool", "crowded"]
BIAS = 0.02


@pytest.mark.alone
@pytest.mark.parametrize("shape", [everyday(shape, when=shape not in ("steady", "bursts")) for shape in SHAPES])
def test_two_labels_that_burn_three_to_one_come_out_so(start, shape, scale):
    target, marks = start(interpreter("3.12"), "burn.py", shape), []
    profile = gather(target.pid, scale(1500, 20_000), lambda: marks.append(target.ask()), rate=1000)
    truth, times = {key: marks[1][key] - marks[0][key] for key in marks[0]}, profile.time_by("tenant")
    count = sum(each.count for each in profile.samples if "tenant" in each.labels)
    true_share = truth["heavy"] / (truth["heavy"] + truth["light"])
    assert times["heavy"] / (times["heavy"] + times["light"]) == share_near(true_share, count, BIAS)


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
        profile = gather(target.pid, 1500, rate=4000, nonblocking=True)  # a stop would free the CPU
    assert profile.count("nap") <= at_most(0.02, profile.taken)  # its true share is below that


def test_what_a_thread_did_before_the_recording_does_not_get_its_waits_charged(spawn):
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
        profile = record("--pid", target.pid, "-r", 500, "--nonblocking", cpu=1, prefix=prefix)
    assert profile.count("nap") <= at_most(0.02, profile.taken)


def test_cpu_mode_charges_c_code_without_the_gil_and_gil_mode_does_not(start):
    target, clocks = start(interpreter("3.11"), "states.py"), []
    in_c = threads_by_name(target.pid)["work_in_c"]["id"]

    def note_clocks():
        with open(f"/proc/{target.pid}/task/{in_c}/schedstat") as file:
            clocks.append((int(file.read().split()[0]), cpu_time(target.pid)))

    cpu, gil = gather(target.pid, 500, note_clocks, rate=500), gather(target.pid, 200, rate=500, mode="gil")
    own, whole = (after - before for before, after in zip(*clocks, strict=True))
    assert cpu.types == [("samples", "count"), ("cpu", "nanoseconds")]
    assert cpu.sum("cpu", "work_in_c") / cpu.sum("cpu") == share_near(own / whole, cpu.taken)
    assert gil.count("compete") > 0 and gil.count("work_in_c") <= at_most(0.0001, gil.taken)
    assert cpu.count("block") == gil.count("block") == 0


@pytest.mark.parametrize("name", matrix(["3.9", "3.12", "3.15", "debian", "musl"], ["3.9", "3.15", "musl"]))
def test_wall_mode_tells_running_from_waiting_for_the_gil_from_blocked(start, name):
    target = start(interpreter(name), "states.py", *["no hashing"] * (name == "musl"))
    profile = gather(target.pid, lambda each: each.count("compete") > 600, rate=500, mode="wall")
    assert profile.types == [("samples", "count"), ("wall", "nanoseconds"), ("cpu", "nanoseconds")]
    assert set(profile.time_by("state", "block")) == {"blocked"}
    competing = profile.time_by("state", "compete")
    assert competing["running"] and competing["waiting for the GIL"]
    # A waiter is also blocked for moments, on the mutex that guards the GIL.
    assert profile.sum("samples", "compete", state="blocked") <= at_most(0.02, profile.count("compete"))
    assert set(profile.time_by("state", "work_in_c")) <= {"running", "waiting for a CPU"}


@pytest.mark.alone
def test_in_wall_mode_running_means_on_a_cpu(start, spawn):
    with shares.host("one CPU"):
        for _ in range(2):
            spawn("sh", "-c", "while :; do :; done")
        target, clocks = start(interpreter("3.12"), "busy.py"), []
        profile = gather(target.pid, 600, lambda: clocks.append(cpu_time(target.pid)), rate=200, mode="wall")
    used, states = clocks[1] - clocks[0], profile.time_by("state", "spin")
    assert states.keys() == {"running", "waiting for a CPU"}
    assert states["running"] / states.total() == share_near(used / profile.message.duration_nanos, profile.taken, BIAS)
    assert profile.sum("cpu") == pytest.approx(used, rel=0.03) and not profile.sum("cpu", state="waiting for a CPU")


@pytest.mark.alone
def test_a_thread_that_was_woken_and_has_no_cpu_yet_is_waiting_for_one(spawn):
    """It is too polite to take the CPU from a busy loop, so it waits after each sleep. The kernel counts that."""
    script = """import os, time
os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
print(0, flush=True)
while True: time.sleep(0.003)"""
    with shares.host("one CPU"):
        spawn("sh", "-c", "while :; do :; done")
        (target := spawn(interpreter("3.12"), "-c", script)).hear()
        waits = []

        def note_wait():
            with open(f"/proc/{target.pid}/schedstat") as file:
                waits.append(int(file.read().split()[1]))

        profile = gather(target.pid, 500, note_wait, rate=200, mode="wall")
    states, truth = profile.time_by("state"), (waits[1] - waits[0]) / profile.message.duration_nanos
    assert states["waiting for a CPU"] / states.total() == share_near(truth, profile.taken, 0.05)


def test_a_wall_profile_of_the_first_release_merges_and_compares_with_a_new_one(target, tmp_path):
    old = Profile([("samples", "count"), ("wall", "nanoseconds")])
    old.add([("earlier", "app.py", 1)], (100, 10**9))
    old.write(before := tmp_path / "before.pb.gz")
    stillframe("record", "--pid", target.pid, "--mode", "wall", "-d", 0.3, "-o", after := tmp_path / "after.pb.gz")
    target.kill()  # or it would spin while the files are compared
    new = Profile.load(after)
    assert report(after)["type"] == "wall" and report(after, "--type", "cpu")["type"] == "cpu"
    for merged in old.merge(new), new.merge(old):
        assert (merged.value_types, merged.total) == (old.value_types, old.total + new.total)
    assert report(after, before)["total"] == old.total + new.total
    assert "earlier" in stillframe("diff", before, after).stdout


@pytest.mark.parametrize("mode", ["cpu", "wall"])
def test_a_parked_thread_is_never_stopped_and_keeps_its_stack_and_label(start, mode):
    target = start(interpreter("3.13"), "busy.py", 1, 30)
    parked = [thread["id"] for name, thread in threads_by_name(target.pid).items() if name.startswith("parked")]

    def switches():
        return [status_of(target.pid, tid)["voluntary_ctxt_switches"] for tid in parked]

    wait_until_parked(target.pid, parked)
    before = switches()
    profile = record("--pid", target.pid, "-d", 1.5, "--mode", mode)  # long enough for them to be left alone
    assert switches() == before and len(parked) == 30
    times = profile.time_by("parked", "park")
    assert set(times) == ({str(number) for number in range(30)} if mode == "wall" else set())
    assert len(set(times.values())) <= 1
    if mode == "wall":  # each of the 31 threads has the whole time, but for any in which the helper had no CPU
        assert profile.sum("wall") == pytest.approx(31 * profile.message.duration_nanos, rel=0.03)


@pytest.mark.parametrize("parked", [0, 20])
def test_a_process_that_was_dormant_is_seen_as_soon_as_it_works(spawn, tmp_path, parked):
    script = f"""import threading, time
for _ in range({parked}):
    threading.Thread(target=threading.Event().wait, daemon=True).start()
def work(end):
    while time.thread_time() < end:
        sum(range(1000))
print(time.process_time(), flush=True)
input()
time.sleep(1.5)
work(time.thread_time() + 0.2)
print(time.process_time(), flush=True)
input()"""
    before = (target := spawn(interpreter("3.12"), "-c", script)).hear()
    recording = start_recording(spawn, tmp_path / "p.pb.gz", "--pid", target.pid, "-r", 1000)
    used = 1e9 * (target.ask() - before)
    recording.terminate()
    profile = finished(recording, tmp_path / "p.pb.gz")
    assert profile.sum("cpu") == pytest.approx(used, rel=0.03)
    assert profile.sum("cpu", "work") / used == share_near(2e8 / used, profile.taken, BIAS)

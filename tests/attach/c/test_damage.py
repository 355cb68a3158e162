"""The target's memory is untrusted: no damage to it may crash or hang us, or make us allocate without bound."""

import os
import struct
import subprocess
import tracemalloc
from collections import Counter
from contextlib import suppress

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from ptrace.syscall import SYSCALL_NAMES

from ci import programs
from stillframe.attach.cpython.modules import Modules
from stillframe.attach.cpython.objects.core import Objects
from stillframe.attach.cpython.objects.lines import LineTable
from stillframe.attach.cpython.objects.states import interpreters
from stillframe.attach.cpython.runtime import find_runtime
from stillframe.attach.errors import TornRead
from stillframe.attach.helper import wire
from stillframe.attach.helper.decode import Decoder
from stillframe.attach.labels.planning import compile_copy, compile_label, plans_for, watched_by
from stillframe.attach.labels.resolve import REQUEST_LABELS, TASK_LABELS, Resolver, merge
from stillframe.attach.process.elf import Image
from stillframe.attach.process.memory import PAGE, Memory, ProcessMemory, Snapshot
from stillframe.attach.process.procfs import Process
from stillframe.attach.reference import suspended, threads
from stillframe.attach.reference.waits import sleepers
from stillframe.attach.reference.waits.calls import Call
from stillframe.attach.reference.waits.holders import Holders
from stillframe.attach.waits import awaits
from stillframe.attach.waits.found import Holder, Kind
from tests.harness import ROOT, everyday, interpreter, require, tool, wait_until_parked

SPECS = ["a=app.request.name", "b=app.request.list.1", "c=app.request['by number'][392]", "d=app.request.span-*.1"]
SPECS += [
    "e=module __main__:current.tenant.slug",
    "f=module __main__:second",
    "g=run():job.having(name).work.name()",
    "h=run():job.member(str)",
    "i=run():job.grpc_slice(0)",
    "j=module __main__:defaults.find(class(), __mro__, __name__, tenant).innermost(__base__).name()",
]
PLANS = [
    *plans_for(
        [*awaits.plans(), *(plan for spec in SPECS for plan in compile_label(*spec.split("=")))],
        REQUEST_LABELS | TASK_LABELS,
    ),
    *compile_copy("profile_labels"),
]
CASES = [(name, program) for name in ("3.9", "3.11", "3.12", "3.14t", "3.15") for program in ("labelled", "parked")]
SUSPENDED_CASES = [("3.10", "tasks"), ("3.12", "greenlets"), ("3.12", "tasks"), ("3.15", "tasks")]
STARTS_CASES = [("3.11", "job_runner"), ("3.15", "job_runner")]
AWAITING_CASE = "3.12", "awaiting_each"
WAITING_CASES = [(name, "waiting") for name in ("3.9", "3.10", "3.11", "3.12", "3.13", "3.14t", "3.15")]
COLLECTING_CASES = [(name, "collecting") for name in ("3.9", "3.10", "3.12", "3.14t", "3.15")]


class Recorder(Snapshot):
    """Notes the words that are read."""

    def __init__(self, source):
        super().__init__(source)
        self.words = set()

    word = Memory.word  # through `read`

    def read(self, address, size):
        data = super().read(address, size)
        self.words.update(range(address // 8 * 8, address + min(size, 24), 8))
        return data


class Damaged(Memory):
    def __init__(self, pages, damage):
        self.pages = dict(pages)
        for address, value in damage:
            page = self.pages[address // PAGE * PAGE] = bytearray(self.pages[address // PAGE * PAGE])
            struct.pack_into("Q", page, address % PAGE, value % 2**64)

    def read(self, address, size):
        if address not in self.pages:
            raise TornRead(address)
        return bytes(self.pages[address])


def futexes_of(process):
    """The call of each thread that sleeps on one."""
    lines = {tid: process.read(f"task/{tid}/syscall").split() for tid in process.tids_by_inner_id()}
    calls = {
        tid: Call.numbered(int(number), [int(each, 16) for each in rest], SYSCALL_NAMES)
        for tid, (number, *rest) in lines.items()
    }
    return {tid: call for tid, call in calls.items() if call.name == "futex"}


def walk(memory, layout, image):
    """Each thread, task and greenlet: its id or 0, its reading, its wait and its holder."""
    objects, seen, holders = Objects(memory, layout), [], Holders()
    with suppress(TornRead):
        for tid, states in threads.states_by_inner_tid(objects).items():
            with suppress(TornRead):
                threads.awaited_gil(objects, states)
                reading, call = threads.read_thread(objects, states, PLANS, with_locals=True), image.futexes.get(tid)
                holders.add(Holder(tid, None, None), states[0].pthread, reading.held)
                seen.append(
                    (tid, reading, sleepers.in_call(objects, reading.places, call, None) if call else sleepers.BLOCKED)
                )
        threads.thread_names(objects, states[-1].interpreter.address) if seen else None
    found = [(tid, reading, *holders.in_the_way_of(tid, status)) for tid, reading, status in seen]
    for listed in suspended.list_all(objects, image.greenlet_pages):
        with suppress(TornRead):
            subject, _ = suspended.subject_of(objects, *listed)
            reading, wait = (
                threads.read_subject(objects, subject, PLANS, True),
                sleepers.of_suspended(objects, subject, PLANS, None),
            )
            found += [(0, reading, wait, None)] * bool(reading.places)
    return found


def waiting(wait, holder):
    """A descriptor is not in the image, so only the C walker, which asks the live process, knows what it leads to."""
    return (wait, holder and holder.tid) if wait and wait.kind not in (Kind.UNKNOWN, Kind.SOCKET, Kind.PIPE) else None


def resolved(values):
    pairs = zip(values[::2], values[1::2], strict=True)
    return merge(Resolver().interpret(key.text, value.text) for key, value in pairs if value.tag != wire.Tag.COPY)


def capture(start, name, program, scratch=None):
    python = require(programs.with_gevent(name), "gevent") if program == "greenlets" else interpreter(name)
    target = start(python, f"{program}.py", *[scratch] * (program == "waiting"))
    if program == "collecting":
        target.ask("gc.callbacks.append(Listener().on_stop) or park_in('weakref', 0, spins=False)")
    wait_until_parked(target.pid)
    runtime = find_runtime(Process(target.pid))
    news = Modules(runtime, watched_by(PLANS), greenlets=True).news()
    vars(runtime.layout).update((each for each in news if each[0] != "greenlet_page"), borrowing=1)
    image = Recorder(ProcessMemory(runtime.process))
    image.greenlet_pages = [page for key, page in news if key == "greenlet_page"]
    image.futexes = futexes_of(runtime.process)
    readings = walk(image, runtime.layout, image)
    tasks = sum(not tid for tid, *_ in readings)
    assert tasks >= 15 * ((name, program) in SUSPENDED_CASES) and tasks >= 12 * ((name, program) == AWAITING_CASE)
    assert any(reading.collection for _, reading, *_ in readings) == (program == "collecting")
    assert sum(bool(holder) for *_, holder in readings) >= 10 * (program == "waiting")
    if (layout := runtime.layout).gc_stats_size is None:  # only C tells one collection from the next
        state = interpreters(Objects(image, layout))[-1].address + layout.interp_gc
        image.read(image.word(state + layout.gc_stats), layout.gc_stats_block)
    return runtime, image, readings


def damage_to(image):
    places = st.sampled_from(sorted(image.words))
    values = st.integers(-70, 70) | st.integers(0, 2**64 - 1) | places | places.map(image.word)
    return st.lists(st.tuples(places, values), min_size=1, max_size=20)


@pytest.fixture(scope="module")
def sanitized_walker(tmp_path_factory):
    program, rooms = tmp_path_factory.mktemp("damage") / "damage", ROOT / "attach/c"
    flags = ["-g1", "-Og", "-w", "-D_GNU_SOURCE", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
    helper = [path for room in ("walk", "kernel", "helper") for path in (rooms / room).rglob("*.c")]
    helper.remove(rooms / "helper/main.c")
    sources = [ROOT / "tests/attach/c/damage.c", *helper]
    subprocess.run([tool("cc"), *flags, f"-I{rooms}", *sources, "-lm", "-o", program], check=True)
    return program


@pytest.mark.parametrize(
    ("name", "program"),
    [
        *(everyday(*each, when=each in CASES[:9:3]) for each in CASES),
        *(everyday(*each, when=each[0] == "3.10") for each in COLLECTING_CASES),
        *(everyday(*each, when=each[0] in ("3.9", "3.15")) for each in WAITING_CASES),
        *SUSPENDED_CASES,
        *(everyday(*each, when=each[0] == "3.15") for each in STARTS_CASES),
        AWAITING_CASE,
    ],
)
def test_the_c_walker_survives_damage_under_sanitizers(start, sanitized_walker, tmp_path, name, program, scale):
    runtime, image, readings = capture(start, name, program, tmp_path)
    pages = b"".join(struct.pack("Q", address) + data for address, data in sorted(image.pages.items()))
    words = struct.pack(f"{len(image.words)}Q", *sorted(image.words))
    (tmp_path / "image").write_bytes(struct.pack("Q", len(image.pages)) + pages + words)
    facts = wire.target_command(runtime, [("greenlet_page", page) for page in image.greenlet_pages])
    commands = "".join(f"{line}\n" for line in [*map(wire.plan_command, PLANS), facts])
    (tmp_path / "commands").write_text(commands)

    # Most damage leaves the one short stack of collecting.py as it was, and a round over waiting.py reads 50 threads.
    rounds = scale({"collecting": 800, "waiting": 50}.get(program, 120), 1000 if program == "waiting" else 5000)
    decoder, whole, outcomes, seen = Decoder(), None, set(), 0
    decoder.has_copies = True
    limits = {**os.environ, "ASAN_OPTIONS": "max_allocation_size_mb=32:hard_rss_limit_mb=600"}
    with (
        open(tmp_path / "commands") as file,
        subprocess.Popen(
            [sanitized_walker, tmp_path / "image", str(rounds)], stdin=file, stdout=subprocess.PIPE, env=limits
        ) as walker,
    ):
        while data := walker.stdout.read(1 << 16):
            for ((batch,),) in decoder.feed(data):
                found = [
                    (each.tid, tuple(each.stack or ()), each.labels, waiting(each.wait, each.holder))
                    for each in batch.samples
                ]
                whole, seen = whole or found, seen + 1
                outcomes.add(hash(tuple(found)))
                assert seen % 2 or Counter(found) == Counter(whole)  # every other look follows damage that is gone
    assert (walker.returncode, seen) == (0, 2 * (rounds + 1))
    assert Counter((tid, len(stack), *rest) for tid, stack, *rest in whole) == Counter(
        (tid, len(reading.places), resolved(reading.labels), waiting(*rest)) for tid, reading, *rest in readings
    )
    assert len(outcomes) > 15  # the damage reached what is read


@pytest.mark.parametrize(
    ("name", "program"),
    [
        *(everyday(*each, when=each[0] == "3.12") for each in CASES + SUSPENDED_CASES),
        AWAITING_CASE,
        *(everyday(*each, when=False) for each in COLLECTING_CASES + WAITING_CASES + STARTS_CASES),
    ],
)
def test_the_python_decoders_survive_damage(start, tmp_path, name, program, scale):
    runtime, image, readings = capture(start, name, program, tmp_path)
    assert walk(Snapshot(Damaged(image.pages, [])), runtime.layout, image) == readings != []

    @settings(max_examples=scale(8, 1000), suppress_health_check=list(HealthCheck))
    @given(damage_to(image))
    def check(damage):
        tracemalloc.start()
        walk(Snapshot(Damaged(image.pages, damage)), runtime.layout, image)
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        assert peak < 32 << 20

    check()


def test_a_ring_of_tasks_that_loops_back_lists_each_task_once(start):
    runtime, image, _ = capture(start, "3.15", "tasks")
    layout = runtime.layout
    whole = suspended.list_all(Objects(image, layout), [])
    first, third = (whole[index][0] + layout.task_node for index in (0, 2))
    listed = suspended.list_all(Objects(Snapshot(Damaged(image.pages, [(third, first)])), layout), [])
    assert len(listed) == len(set(listed))
    assert listed[:3] == whole[:3]


def test_the_elf_reader_survives_damage(start):
    process = Process(start(interpreter("debian"), "busy.py").pid)
    base = next(mapping.start for mapping in process.file_mappings() if mapping.path == process.executable())
    image = Recorder(ProcessMemory(process))
    assert Image(image, base).symbol("_PyRuntime") > base

    @given(damage_to(image))
    def check(damage):
        with suppress(TornRead):
            elf = Image(Snapshot(Damaged(image.pages, damage)), base)
            assert len(elf.build_id()) < 2 * PAGE
            assert isinstance(elf.symbol("_PyRuntime"), int | None) and len(elf.zeroed_data()) <= 16 << 20

    check()


@given(st.sampled_from([9, 10, 11]), st.binary(max_size=200), st.integers(-2, 2000))
def test_any_line_table_gives_a_line(line_format, table, offset):
    assert LineTable(line_format, 7, table).line_at(offset) > 0

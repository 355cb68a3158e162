"""Runs stillframe as a user does, and reads what it wrote."""

import gzip
import json
import os
import re
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import ExitStack, contextmanager, suppress
from http.client import HTTPConnection
from pathlib import Path
from typing import NamedTuple

import psutil
import pytest
import urllib3
from prometheus_client.parser import text_string_to_metric_families

from ci import programs
from stillframe import Profile, Profiler
from stillframe.attach.process.procfs import cpu_time
from stillframe.sampler.formats.pprof import write as pprof
from stillframe.sampler.formats.pprof.write import message_class

ROOT = Path(__file__).parents[1]
TARGETS = ROOT / "tests" / "targets"
STILLFRAME = [sys.executable, "-m", "stillframe"]


def require(found, what):
    """What is missing skips a test in a local run, and fails it in CI."""
    if not found:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}; .ci/run sets that up")
    return found


def interpreter(name):
    return require(programs.python(name), f"Python {name}")


def everyday(*values, when):
    """Parameters that ci/stress always runs, and ci/test only `when`."""
    return pytest.param(*values, marks=() if when else pytest.mark.full_matrix)


def matrix(names, sampled=("3.9", "3.12", "3.15")):
    """The three versions have the three kinds of frame."""
    return [everyday(name, when=name in sampled) for name in names]


def tool(name):
    return require(shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin:/sbin"), name)


def require_root():
    require(os.geteuid() == 0, "root")


class Program(subprocess.Popen):
    """A target speaks in lines of JSON."""

    def hear(self):
        line = self.stdout.readline()
        assert line, f"{self.args} ended with status {self.wait()}"
        return json.loads(line)

    def ask(self, line=""):
        self.stdin.write(f"{line}\n")
        self.stdin.flush()
        return self.hear()

    def descendants(self):
        return psutil.Process(self.pid).children(recursive=True) if self.poll() is None else []

    def kill_family(self):
        for child in self.descendants():
            with suppress(psutil.Error):
                child.kill()
        with suppress(ProcessLookupError):
            os.killpg(self.pid, 9)


def wait_until(condition, what="the condition", timeout=120):
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.002)
    return result


def let_work(pid, seconds):
    """Waits until it and its descendants have used this much more CPU time, however busy the machine is."""
    process = psutil.Process(pid)
    pids = [pid, *(each.pid for each in process.children(recursive=True))]
    goal = sum(map(cpu_time, pids)) + 1e9 * seconds
    wait_until(lambda: time.sleep(0.01) or sum(map(cpu_time, pids)) >= goal, "it to use CPU time", 120 + 10 * seconds)


def pin(pid, cpus):
    for tid in os.listdir(f"/proc/{pid}/task"):
        with suppress(ProcessLookupError):
            os.sched_setaffinity(int(tid), cpus)


@contextmanager
def apart():
    """Gives a CPU that we, and all that we start meanwhile, keep off. A target there cannot be preempted by the
    helper, and has to be stopped."""
    allowed = os.sched_getaffinity(0)
    require(len(allowed) > 1, "two CPUs")
    os.sched_setaffinity(0, allowed - {max(allowed)})
    try:
        yield {max(allowed)}
    finally:
        os.sched_setaffinity(0, allowed)


def status_of(pid, tid=None):
    lines = Path(f"/proc/{pid}/task/{tid or pid}/status").read_text().splitlines()
    return {key: value.strip() for key, _, value in (line.partition(":") for line in lines)}


def thread_states(pid):
    return {status_of(pid, tid)["State"][0] for tid in os.listdir(f"/proc/{pid}/task")}


def wait_until_parked(pid, tids=None):
    """Asleep, and not just waiting for the GIL: that wakes every 5 ms."""

    tids = tids or os.listdir(f"/proc/{pid}/task")

    def switches():
        return [Path(f"/proc/{pid}/task/{tid}/schedstat").read_text() for tid in tids]

    def is_still():
        before = switches()
        time.sleep(0.02)
        return switches() == before and all(status_of(pid, tid)["State"][0] in "SD" for tid in tids)

    wait_until(is_still, "every thread to park")


def stillframe(*arguments, status=0, prefix=(), **options):
    options = {"stdin": subprocess.DEVNULL, **options} if "input" not in options else options
    command = [*prefix, *STILLFRAME, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=280, **options)
    assert "Traceback (most" not in done.stderr, done.stderr
    assert done.returncode == status, done.stderr
    return done


def dump(pid, *flags, **options):
    return json.loads(stillframe("dump", "--pid", pid, "--json", *flags, **options).stdout)


def threads_by_name(pid, *flags, **options):
    return {thread["name"]: thread for thread in dump(pid, *flags, **options)["threads"]}


def functions(thread):
    return [frame["function"] for frame in thread["frames"]]


class Sample(NamedTuple):
    frames: list  # (function, file, line), innermost first
    labels: dict
    count: int
    time: int
    values: dict  # all of them, by type

    @property
    def functions(self):
        """Without their qualifiers, which not every version has."""
        return [function.rpartition(".")[2] for function, _, _ in self.frames]


class Recorded:
    def __init__(self, path, stderr=""):
        self.stderr = stderr
        self.message = message = message_class().FromString(
            gzip.decompress(path if isinstance(path, bytes) else Path(path).read_bytes())
        )
        strings = [text.decode() for text in message.string_table]
        named = {each.id: (strings[each.name], strings[each.filename]) for each in message.function}
        frames = {each.id: (*named[each.line[0].function_id], each.line[0].line) for each in message.location}
        self.types = [(strings[each.type], strings[each.unit]) for each in message.sample_type]
        self.comments = [strings[each] for each in message.comment]
        self.samples = [
            Sample(
                [frames[location] for location in each.location_id],
                {strings[label.key]: strings[label.str] for label in each.label},
                *each.value[:2],
                dict(zip((name for name, _ in self.types), each.value, strict=True)),
            )
            for each in message.sample
        ]
        for counts in (line.split() for line in self.comments if line.startswith("samples:")):
            self.taken, self.dropped = int(counts[1]), int(counts[3])

    @classmethod
    def of(cls, profile, stderr=""):
        return cls(pprof.encode(profile._data), stderr)

    def within(self, function):
        return [sample for sample in self.samples if function in sample.functions]

    def count(self, function):
        return sum(sample.count for sample in self.within(function))

    def sum(self, kind, function=None, **labels):
        samples = self.within(function) if function else self.samples
        return sum(each.values[kind] for each in samples if each.labels.items() >= labels.items())

    def time_by(self, key, function=None):
        times = Counter()
        for sample in self.within(function) if function else self.samples:
            times[sample.labels.get(key)] += sample.time
        return times


def record(*arguments, command="record", cpu=None, **options):
    """With `cpu`, it goes on until the process after --pid has used that many seconds."""
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as stack:
        path = f"{scratch}/p.pb.gz"
        if cpu is None:
            return Recorded(path, stillframe(command, "-o", path, *arguments, **options).stderr)

        def spawn(*words, **more):
            process = stack.enter_context(subprocess.Popen([*map(str, words)], text=True, **more))
            stack.callback(process.kill)
            return process

        recording = start_recording(spawn, path, *arguments, **options)
        let_work(arguments[arguments.index("--pid") + 1], cpu)
        recording.terminate()
        return finished(recording, path)


def gather(pid, enough, at_each_end=lambda: None, **options):
    """Records with the library until it has this many samples, or until `enough(profile)`."""
    warnings = []
    with Profiler(pid, **{"buffer": 0, "max_hold": 10, **options}, on_warning=warnings.append) as profiler:
        recording = profiler.start_recording(keep_totals=True)
        at_each_end()

        def is_done():
            time.sleep(0.1)
            assert profiler.is_active, profiler.error
            return enough(Recorded.of(recording.profile())) if callable(enough) else profiler.statistics.taken >= enough

        wait_until(is_done, "enough samples", 280)
        at_each_end()
        profiler.pause()
        return Recorded.of(recording.profile(), "".join(f"warning: {each}\n" for each in warnings))


def go_pprof(*arguments, **options):
    command = [require(programs.go(), "Go"), "tool", "pprof", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=True, **options).stdout


def report(*arguments, **options):
    return json.loads(stillframe("report", "--json", *arguments, **options).stdout)


def times_of(group):
    """Self and total by function, from a group of `report --json`."""
    return {each["function"]: (each["self"], each["total"]) for each in group["functions"]}


def made_profile(samples, seconds=10):
    """A CPU profile at 100 Hz from `("main;work:12", count, labels)`. A frame's file is app.py, or follows an @."""
    profile = Profile([("samples", "count"), ("cpu", "nanoseconds")])
    for stack, count, *labels in samples:
        frames = [re.fullmatch(r"(.*?)(?:@([^@]*?))?(?::(\d+))?", each, re.S).groups() for each in stack.split(";")]
        frames = [(function, file or "/srv/app.py", int(line or 1)) for function, file, line in frames[::-1]]
        profile.add(frames, (count, count * 10**7), *labels)
    profile._data.duration, profile._data.period = seconds * 10**9, 10**7
    return profile


def start_recording(spawn, path, *arguments, prefix=(), **options):
    """A recording in the background, once it samples."""
    process = spawn(*prefix, *STILLFRAME, "record", "-v", "-o", path, *arguments, stderr=subprocess.PIPE, **options)
    while not (line := process.stderr.readline()).startswith("attached"):
        assert line, "it ended before it attached"
    with suppress(OSError, StopIteration, psutil.Error):  # it has ended already
        let_tick(process)
    return process


def let_tick(recording, wakings=6):
    """Only a helper that samples wakes this often."""
    helper = helper_of(recording).pid
    goal = int(status_of(helper)["voluntary_ctxt_switches"]) + wakings
    wait_until(lambda: int(status_of(helper)["voluntary_ctxt_switches"]) >= goal, "the helper's ticks")


def finished(recording, path, status=0):
    errors = recording.stderr.read()
    assert recording.wait() == status and "Traceback (most" not in errors, errors
    return Recorded(path, errors)


def helper_of(recording):
    return next(each for each in psutil.Process(recording.pid).children() if each.cmdline() != ["witness"])


def unique():
    """A word for a target's command line, so that a search matches only what one test started."""
    return f"mark{os.urandom(8).hex()}"


def stored(directory, pattern="*.pb.gz"):
    return [Recorded(path) for path in sorted(Path(directory).glob(pattern))]


class RunningAgent:
    """An agent with a store and a log in `directory`, once it has started."""

    def __init__(self, spawn, directory, *flags, prefix=(), **options):
        self.store, self._log = directory / "store", directory / f"{unique()}.log"
        with open(self._log, "w") as log:
            self.process = spawn(*prefix, *STILLFRAME, "agent", "--store", self.store, *flags, stderr=log, **options)
        self.says("Writing a profile every")
        self.port = int(found[1]) if (found := re.search(r"Listening on .*:(\d+)/", self.log)) else None

    @property
    def log(self):
        return self._log.read_text()

    def says(self, text):
        wait_until(lambda: text in self.log or self.process.poll() is not None, f"the agent to say {text!r}")
        assert text in self.log

    def request(self, path, **headers):
        return urllib3.request("GET", f"http://127.0.0.1:{self.port}{path}", headers=headers, retries=False)

    def get(self, path, status=200, **headers):
        answer = self.request(path, **headers)
        assert answer.status == status, answer.data
        return answer.data

    def metric(self, name):
        families = text_string_to_metric_families(self.get("/metrics").decode())
        (value,) = (each.value for family in families for each in family.samples if each.name == f"stillframe_{name}")
        return value

    def stop(self, status=0):
        self.process.terminate()
        assert self.process.wait(120) == status and "Traceback (most" not in self.log, self.log
        return stored(self.store)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def get(port, path):
    """The body, or None if nothing listens yet."""
    connection = HTTPConnection("127.0.0.1", port, timeout=60)
    try:
        connection.request("GET", path)
        response = connection.getresponse()
        assert response.status == 200, response.read()
        return response.read()
    except ConnectionRefusedError:
        return None
    finally:
        connection.close()


@contextmanager
def cpu_cgroup(limit=None, weight=None):
    """Gives the words that run a command in a new cgroup, with a limit in CPUs or a multiple of the usual weight."""
    require_root()
    old_style = Path("/sys/fs/cgroup/cpu").exists()
    group = Path("/sys/fs/cgroup", "cpu" * old_style, f"stillframe-test-{os.getpid()}")
    require(os.access(group.parent, os.W_OK), "a writable cgroup tree")
    group.mkdir()
    try:
        if limit:
            (group / ("cpu.cfs_quota_us" if old_style else "cpu.max")).write_text(str(int(limit * 100_000)))
        if weight:
            name, usual = ("cpu.shares", 1024) if old_style else ("cpu.weight", 100)
            (group / name).write_text(str(int(weight * usual)))
        yield ["sh", "-c", f'echo $$ >{group}/cgroup.procs && exec "$@"', "sh"]
    finally:
        group.rmdir()


def sampled(profile):
    """The number of samples in one of the library's profiles."""
    return sum(sample.values[0] for sample in profile.samples())

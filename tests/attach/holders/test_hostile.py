"""Memory that is damaged, or that changes, costs only the objects concerned, and the profile says so."""

import os
import random
import signal
import statistics
import subprocess
import sys
from array import array
from contextlib import suppress

import psutil
import pytest

from ci import programs
from stillframe import find_holders
from stillframe.attach.cpython.runtime import find_runtime
from stillframe.attach.holders.search import Effort
from stillframe.attach.holders.search import search as search_in
from stillframe.attach.process.memory import PAGE, Memory
from stillframe.attach.process.procfs import Process
from stillframe.attach.process.view import ProcessView
from tests.attach.holders.searching import search, under
from tests.harness import STILLFRAME, interpreter, matrix, stillframe, thread_states, tool, wait_until


def test_damaged_objects_are_unknown_and_the_rest_is_counted(start, python):
    target = start(python, "holders/hostile.py", "damaged")
    profile = find_holders(target.pid)
    assert under(profile, "__main__ INTACT").amount == target.said["size"]
    assert under(profile, "__main__ TROUBLE").amount < 5_000_000
    assert profile.facts.reach.changed >= 8 and not profile.facts.reach.is_out_of_time
    assert [line for line in profile.comments if line.startswith("unknown: ")]


class Scrambled(ProcessView, Memory):
    """A process in which some words have been replaced: by others of their page, by small numbers, or by noise."""

    def __init__(self, process, seed):
        self.pid, self._process, self._memory, self._seed = process.pid, process, process.memory(), seed

    def memory(self):
        return self

    def mappings(self):
        return self._process.mappings()

    def tids_by_inner_id(self):
        return self._process.tids_by_inner_id()

    def read(self, address, size):
        data = b"".join(map(self._page, range(address - address % PAGE, address + size, PAGE)))
        return data[address % PAGE :][:size]

    def _page(self, address):
        words, chance = array("Q", self._memory.read(address, PAGE)), random.Random(address + self._seed)
        for _ in range(chance.randrange(2 + self._seed % 4)):
            noise = chance.getrandbits(chance.choice([4, 12, 24, 40, 64]))
            words[chance.randrange(len(words))] = chance.choice([chance.choice(words), noise])
        return words.tobytes()


@pytest.mark.parametrize("name", matrix(programs.SERIES, sampled=["3.12"]))
def test_a_search_of_scrambled_memory_ends_with_no_error_and_counts_the_damage(start, name, scale):
    process = Process(start(interpreter(name), "holders/kinds.py").pid)
    runtime, effort = find_runtime(process), Effort(sample_size=64, seconds=1, scouting=0.2)
    for seed in range(scale(2, 30)):
        found = search_in(runtime._replace(process=Scrambled(process, seed)), 0, effort)
        assert found.outcome.changed or found.outcome.is_over
        assert all(0 <= each.bytes < 2**63 for each in found.paths)


def test_containers_that_change_all_the_time_do_not_disturb_the_rest(start, python, scale):
    target = start(python, "holders/hostile.py", "changing")
    for _ in range(scale(2, 50)):
        profile = find_holders(target.pid)
        assert under(profile, "__main__ INTACT").amount == target.said["size"]
        assert profile.total < 10 * profile.facts.peak_resident


def test_a_busy_cache_of_constant_size_has_that_size(start, scale):
    """A snapshot is no instant, and one in which we are preempted while we read the table may miss more."""
    target = start(interpreter("3.12"), "holders/hostile.py", "turning")
    sizes = [
        under(find_holders(target.pid), "__main__ TROUBLE [cache] [values] bytes").amount for _ in range(scale(7, 101))
    ]
    assert statistics.median(sizes) == pytest.approx(20_000 * sys.getsizeof(bytes(1000)), rel=0.02)


def test_a_search_that_runs_out_of_time_says_so(start):
    target = start(interpreter("3.12"), "holders/cache.py", 5000)
    profile = search(target.pid, Effort(seconds=0))
    assert profile.total < target.said["size"]
    assert [line for line in profile.comments if line.startswith("incomplete: the search ran out of time")]


def test_the_target_is_only_read_even_while_it_is_stopped(start, tmp_path):
    target = start(interpreter("3.12"), "holders/cache.py", 5000)
    os.kill(target.pid, signal.SIGSTOP)
    wait_until(lambda: thread_states(target.pid) == {"T"})
    calls = "ptrace,kill,tgkill,process_vm_writev,pidfd_send_signal,process_vm_readv"
    trace = [tool("strace"), "-f", "--seccomp-bpf", "-qq", "-e", f"trace={calls}", "-o", tmp_path / "calls"]
    assert "CACHE" in stillframe("heap", "--holders", "--pid", target.pid, prefix=trace, cwd=tmp_path).stderr
    made = {call for call in calls.split(",") if f" {call}(" in (tmp_path / "calls").read_text()}
    assert made == {"process_vm_readv"} and thread_states(target.pid) == {"T"}


def test_memory_is_read_through_proc_where_a_sandbox_lacks_the_call(start, without_call, tmp_path):
    target = start(interpreter("3.12"), "holders/cache.py", 5000)
    said = stillframe("heap", "--holders", "--pid", target.pid, prefix=without_call(310, 38), cwd=tmp_path).stderr
    assert "__main__ → CACHE" in said and "unknown" not in said


@pytest.mark.parametrize(("victim", "status"), [("target", 1), ("us", 130)])
def test_a_search_that_is_cut_short_ends_with_no_traceback_and_no_file(start, spawn, tmp_path, victim, status):
    """The search has a thread of its own. A slow tracer keeps it from ending before the signal comes."""
    target = start(interpreter("3.12"), "holders/cache.py", 50_000)
    slow = [tool("strace"), "-f", "-qq", "-o", "/dev/null", "-e", "inject=process_vm_readv:delay_enter=2000"]
    command = [*slow, *STILLFRAME, "heap", "--holders", "--no-subprocesses", "--pid", target.pid]
    tracer = spawn(*command, cwd=tmp_path, stderr=subprocess.PIPE)

    def searcher():
        with suppress(psutil.Error):  # strace first tries the kernel out on children that end at once
            return next((each for each in tracer.descendants() if each.num_threads() > 1), None)

    ours = wait_until(searcher)
    target.kill() if victim == "target" else ours.send_signal(signal.SIGINT)
    said = tracer.stderr.read()
    assert tracer.wait() == status and "Traceback" not in said and ("has exited" in said) == (victim == "target")
    assert not [*tmp_path.iterdir()]

"""Real libraries, unwound by us and by elfutils."""

import os
import re
import signal
import subprocess
from itertools import groupby

import pytest

from ci import programs
from stillframe import Target
from stillframe.attach.native import merging
from stillframe.attach.process.procfs import Process
from tests.harness import gather, let_work, require, thread_states, tool, wait_until

GAP = "[missing native frames]"
# What each kind of work must be found in: a part of a function's name, or of its library's.
WORK = {
    "numpy": "/numpy/",
    "zlib": "deflate",
    "hashlib": "libcrypto",
    "re": "sre_ucs1_match",
    "sqlite3": "sqlite3_step",
    "lxml": "/lxml/etree",
    "rust": "/orjson/orjson",
    "ctypes": "qsort",
}


@pytest.fixture
def working(start):
    python = require(programs.frameworks(), "the frameworks")
    return start(python, "native_libraries.py", env=os.environ | {"OPENBLAS_NUM_THREADS": "1"})


def by_eu_stack(pid):
    """Each thread's frames, as a file and an offset in it. A caller's address is that of the last byte of its call."""
    mappings, threads = Process(pid).mappings(), {}
    listing = subprocess.run([tool("eu-stack"), "-qa", "-n0", f"-p{pid}"], capture_output=True, text=True).stdout
    for tid, lines in re.findall(r"TID (\d+):\n((?:#.*\n)*)", listing):
        addresses = (int(text, 16) - bool(less) for text, less in re.findall(r"(0x\w+)( - 1)?", lines))
        found = ((at, next(each for each in mappings if each.start <= at < each.end)) for at in addresses)
        threads[int(tid)] = [(mapping.path, at - mapping.start + mapping.offset) for at, mapping in found]
    return threads


def test_on_a_frozen_target_every_frame_is_the_one_that_eu_stack_finds(working, monkeypatch, scale):
    monkeypatch.setattr(merging, "_kind_of", lambda *_: merging._Kind.SHOWN)
    target = Target(working.pid)
    python = next(each for each in reversed(target.libraries) if re.search(r"/(lib)?python[^/]*$", each.path))
    symbols = subprocess.check_output([tool("nm"), "-S", python.path], text=True)
    parts = re.findall(r"(\w+) (\w+) . _PyEval_EvalFrameDefault\b", symbols)
    loop = [range(int(start, 16), int(start, 16) + int(size, 16)) for start, size in parts]

    def is_python(place):
        return not place or (place[0] == python.path and any(place[1] in each for each in loop))

    def runs(places):
        """A call of the evaluation loop stands for any number of Python frames."""
        return [each for in_python, run in groupby(places, is_python) for each in (["Python"] if in_python else run)]

    for work in WORK:
        working.ask(work)
        for _ in range(scale(1, 100)):
            let_work(working.pid, 0.003)
            working.send_signal(signal.SIGSTOP)
            wait_until(lambda: thread_states(working.pid) == {"T"}, "it to stop")
            threads, theirs = target.dump(features=["native"]).threads, by_eu_stack(working.pid)
            assert {thread.id for thread in threads} == set(theirs)
            for thread in threads:
                frames = [frame for frame in thread.frames if frame.function != "[garbage collection]"]
                ours = [at and (file, at.address - at.start + at.offset) for _, file, _, _, at in frames]
                assert GAP not in [frame.function for frame in frames], (work, frames)
                assert runs(ours) == runs(theirs[thread.id]), (work, frames)
            working.send_signal(signal.SIGCONT)


def test_at_least_99_in_100_stacks_are_complete_and_show_who_does_the_work(working, scale):
    for work, worker in WORK.items():
        working.ask(work)
        profile = gather(working.pid, scale(200, 5000), rate=2000, features=["native"])
        taken = sum(sample.count for sample in profile.samples)
        assert profile.count(GAP) <= taken / 100, (work, profile.within(GAP))
        natives = [
            (each.count, [name + file for name, file, line in each.frames if not line]) for each in profile.samples
        ]
        assert sum(count for count, names in natives if any(worker in name for name in names)) > taken / 3, work

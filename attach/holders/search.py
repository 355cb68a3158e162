"""One search for holders: the order in which roots get their turn, and how much is sampled."""

import time
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from stillframe.attach.cpython.layout.heap import HeapLayout
from stillframe.attach.cpython.modules import Modules
from stillframe.attach.cpython.runtime import Runtime
from stillframe.attach.errors import Unsupported
from stillframe.attach.holders.library import Library, Outcome
from stillframe.attach.holders.roots import Frame, Root, Roots
from stillframe.attach.holders.shapes import Shapes
from stillframe.attach.holders.steps import Step, Vocabulary
from stillframe.attach.process.view import ProcessView

_EVERY_ONE = 1 << 40
_SUSPICIOUS_SHARE, _SUSPICIOUS_BYTES = 0.1, 32 << 20
_CONTESTS, _CONTESTED = 2, (2000, 1_000_000)  # how often to begin again, and for how many objects of one path
_NO_FILE = "<unknown>"


class Effort(NamedTuple):
    sample_size: int = 16_384  # the most objects that one path opens at one distance from the roots
    cheap: int = 3_000_000  # a heap of at most this many objects is then read again, in full
    scouting: float = 4  # seconds to look for huge objects that the sample has missed, if much is unexplained
    seconds: float = 30  # for each pass
    smallest: int = 8 << 10  # the bytes that a path must hold to be listed by itself


class Held(NamedTuple):
    """What one path holds, without the longer ones."""

    parent: int  # an index of the same list, or -1
    steps: Sequence[tuple[str, str]]  # what it adds to that path: texts, and for names the file where the path begins
    bytes: float
    objects: float
    lots: Sequence[float]  # see attach/c/holders/paths.h; empty if nothing here was sampled


class Found(NamedTuple):
    paths: list[Held]
    outcome: Outcome
    smallest: int

    @property
    def bytes(self) -> float:
        return sum(each.bytes for each in self.paths)

    @property
    def is_sample(self) -> bool:
        """Whether another pass could do better."""
        return bool(self.outcome.has_sampled and not self.outcome.is_over)


def search(runtime: Runtime[ProcessView], in_use: int, effort: Effort) -> Found:
    """`in_use` is the process's anonymous memory, in bytes."""
    if runtime.layout.interp_modules is None:
        raise Unsupported(
            f"process {runtime.process.pid} has an unusual build of Python, whose modules cannot be found. "
            "Use a release build of CPython."
        )
    # The C calls back into Python, and a KeyboardInterrupt that is raised there would be lost. Only the main thread
    # gets one, so the work is another thread's.
    work = _Search(runtime, effort)
    with ThreadPoolExecutor(1) as pool:
        try:
            return pool.submit(work.run, in_use).result()
        except BaseException as error:
            work.library.stop(error)
            raise
        finally:
            pool.submit(work.library.close)


class _Search:
    def __init__(self, runtime: Runtime[ProcessView], effort: Effort) -> None:
        self._effort, self._words, memory = effort, Vocabulary(), runtime.process.memory()
        layout = HeapLayout(runtime.layout, runtime.version)
        modules = Modules(runtime)
        vars(layout).update(modules.news())
        greenlets = modules.greenlets()
        vars(layout).update(greenlets.facts if greenlets else {})
        self._greenlet_pages = [page for key, page in greenlets.news() if key == "greenlet_page"] if greenlets else []
        self._shapes, self._roots = Shapes(memory, layout, self._words), Roots(memory, layout, self._words)
        self.library = Library(runtime.process, layout, self._shapes.describe)
        self._deadline = 0

    def run(self, in_use: int) -> Found:
        """sharing.h and counting.h, in attach/c/holders/, say what the further passes are for."""
        effort = self._effort
        size, found = effort.sample_size, self._pass(effort.sample_size)
        is_small = found.outcome.objects <= effort.cheap
        if found.is_sample and is_small:
            size, found = _EVERY_ONE, self._pass(_EVERY_ONE)
        for _ in range(_CONTESTS):
            if found.is_sample and self.library.spare_contested(*_CONTESTED):
                found = self._pass(size)
        if found.is_sample and found.outcome.shared_objects:
            found = self._pass(size, is_informed=True)
        unexplained = in_use - found.bytes - found.outcome.padding
        # A giant that the sample has met by luck stands for many that may not exist.
        is_suspicious = found.outcome.unsure_giants or unexplained > max(_SUSPICIOUS_SHARE * in_use, _SUSPICIOUS_BYTES)
        if found.is_sample and (is_small or is_suspicious):
            self._count(_EVERY_ONE, effort.scouting, is_informed=True, is_scouting=True)
            if self.library.outcome().unsure_giants:
                found = self._pass(size, is_informed=True)
        return found

    def _count(self, sample_size: int, seconds: float, is_informed: bool, is_scouting: bool = False) -> None:
        self._deadline, self._roots.unread = time.monotonic_ns() + int(1e9 * seconds), 0
        self.library.begin(sample_size, is_informed, is_scouting, self._deadline)
        self._explore_all()

    def _pass(self, sample_size: int, is_informed: bool = False) -> Found:
        self._count(sample_size, self._effort.seconds, is_informed)
        outcome, smallest = self.library.outcome(), self.library.prune(self._effort.smallest)
        is_over = outcome.is_over or not self._has_time()
        outcome = outcome._replace(changed=outcome.changed + self._roots.unread, is_over=is_over)
        return Found(self._paths(), outcome, smallest)

    def _has_time(self) -> bool:
        return time.monotonic_ns() < self._deadline

    def _explore(self, roots: Iterable[Root]) -> None:
        for root in roots:
            self.library.add_root(*root)
        self.library.explore()

    def _explore_all(self) -> None:
        """What lasts goes before what passes, so that a request in progress takes nothing from its server."""
        # Every task, future and transport refers to its event loop, and would seem to hold all the others through it.
        loops = self.library.set_aside(self._roots.loops)
        self._explore(self._roots.modules())
        self._explore_classes()
        tasks = self.library.set_aside(self._roots.tasks)
        threads, later = self._roots.threads(), list[Frame]()
        for thread in threads:
            frames = self._roots.frames(thread) if self._has_time() else []
            first = next((at for at, each in enumerate(frames) if each.is_resumable), len(frames))
            for frame in frames[:first]:
                self._explore(frame.roots)
            later += frames[first:]
        for kept, text in (tasks, "[tasks]"), (loops, "[event loops]"):
            self.library.put_back(kept, self._words.label(Step(text)))
            self.library.explore()
        self._explore(self._roots.greenlets(self._greenlet_pages))
        for frame in later:
            self._explore(frame.roots)
        self._explore(root for thread in threads for root in self._roots.context(thread))
        self._explore_classes()

    def _explore_classes(self) -> None:
        """An instance does not hold its class. This finds the classes that nothing else does."""
        classes = sorted(self._shapes.classes.items(), key=lambda each: each[::-1])
        self._explore(self._roots.class_(*each) for each in classes)

    def _paths(self) -> list[Held]:
        found: list[Held] = []
        known = {0: (-1, _NO_FILE)}
        for each in self.library.paths():
            (parent, file), words = known[each.parent], self._words.words(each.label, each.type, self.library.name)
            known[each.number] = len(found), words.file or file
            steps = [(step.text, (words.file or file) * step.is_name) for step in words.steps]
            found.append(Held(parent, steps, each.bytes, each.objects, each.lots))
        return found

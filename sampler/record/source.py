"""--source: the text of a recording's functions, from the files that its processes could themselves have read.

A sample's file name, and even its `pid` label, are the target's own choice. So no file is credited to one process: it
counts only if every process of the recording has the same text under that name, and may read it.
"""

import os
import threading
import time
from collections import Counter, defaultdict
from contextlib import suppress
from typing import NamedTuple

from stillframe.attach.errors import AttachError
from stillframe.attach.process.memory import Descriptor
from stillframe.attach.process.procfs import Process
from stillframe.attach.process.users import MAX_FILE, File, User, read_as, started, user_of
from stillframe.sampler.model.analysis import Analysis
from stillframe.sampler.model.data import ProfileData
from stillframe.sampler.model.definitions import definitions_in, lines_of
from stillframe.sampler.model.frames import Category

_LOOK_PERIOD = 0.05  # seconds between looks at a process that can still change its user
_MAX_READERS = 8  # different roots and users
_MAX_FUNCTIONS, _MAX_LINES, _MAX_WIDTH, _MAX_TEXT = 500, 1_000, 300, 2 << 20
_READING_TIME = _PARSING_TIME = 5.0
UNREADABLE = f"not every recorded process can read their file, or it is no regular file of up to {MAX_FILE >> 20} MiB"
CHANGED = "their file has changed since the program started"
UNDEFINED = "their file does not define them at that line"
OVER_LIMIT = "they are past a limit of size or time"

_Key = tuple[str, str]  # a function's name and file


class _Reader(NamedTuple):
    root: tuple[int, int]  # its device and inode
    user: User


class Processes:
    """Keeps what it takes to read files as the recorded processes would, since they may exit before we read."""

    def __init__(self) -> None:
        self.started = time.time()
        self.directory = "/"  # the first one's working directory, for relative names
        self._looks = 0
        self._readers: dict[int, _Reader] = {}
        self._changing: dict[int, Process] = {}
        self._roots: dict[tuple[int, int], Descriptor] = {}
        self._lock, self._is_over = threading.Lock(), threading.Event()
        threading.Thread(target=self._watch, name="stillframe-users", daemon=True).start()

    def add(self, pid: int) -> dict[str, str]:
        """This serves as a profiler's `process_labels`, which is called at each attachment, and gives no label."""
        with self._lock, suppress(AttachError, OSError):
            process = Process(pid)
            self.started = min(self.started, started(process))
            if not self._readers:
                self.directory = process.working_directory()
            self._look(process)
            self._looks += 1
        return {}

    def _watch(self) -> None:
        """A server's workers are forked as root, and give that up afterwards."""
        while not self._is_over.wait(_LOOK_PERIOD):
            self._look_again()

    def _look_again(self) -> None:
        with self._lock:
            for process in [*self._changing.values()]:
                del self._changing[process.pid]
                try:
                    self._look(process)
                except (AttachError, OSError):
                    self._looks -= process.is_alive()  # so that it counts as unknown

    def _look(self, process: Process) -> None:
        user, earlier = user_of(process), self._readers.get(process.pid)
        if earlier and earlier.user.may_change:  # a zombie has no root, but still tells its last user
            self._readers[process.pid] = earlier._replace(user=user)
        root = process.locate("root")
        identity = (status := os.fstat(root)).st_dev, status.st_ino
        if len(self._roots) <= _MAX_READERS:
            self._roots.setdefault(identity, root)
        if earlier and not earlier.user.may_change:
            self._readers[-len(self._readers)] = earlier  # it was another process with this PID, and still counts
        self._readers[process.pid] = _Reader(identity, user)
        if user.may_change:
            self._changing[process.pid] = process

    def read(self, paths: list[str], attachments: int) -> dict[str, File]:
        """The files that all can read. A child of root's that was gone before we could look might have been anyone."""
        self._is_over.set()
        self._look_again()
        with self._lock:
            readers = {*self._readers.values()}
            readers |= {
                _Reader(root, User()) for root, user in readers if user.may_change and attachments > self._looks
            }
        if not readers or len(readers) > _MAX_READERS or len(self._roots) > _MAX_READERS:
            return {}
        first, *others = (
            read_as(user, self._roots[root], paths, _READING_TIME / len(readers)) for root, user in readers
        )
        return {path: file for path, file in first.items() if all(each.get(path) == file for each in others)}


def add_source(profile: ProfileData, processes: Processes, attachments: int) -> Counter[str]:
    """Sets the profile's `sources`, and counts the functions that were left out, by cause."""
    functions, sampled = _wanted(profile), _sampled_lines(profile)
    left_out = Counter({OVER_LIMIT: len(functions[_MAX_FUNCTIONS:])})
    by_file: defaultdict[str, list[_Key]] = defaultdict(list)
    for key in functions[:_MAX_FUNCTIONS]:
        by_file[os.path.join(processes.directory, key[1])].append(key)
    files, sources = processes.read([*by_file], attachments), dict[_Key, dict[int, str]]()
    until, room = time.monotonic() + _PARSING_TIME, _MAX_TEXT
    for path, keys in by_file.items():
        if cause := _obstacle(files.get(path), processes.started, until):
            left_out[cause] += len(keys)
            continue
        lines = lines_of(files[path].data)
        ends = _ends_in(lines, {(_last_name(key), first) for key in keys for first in sampled[key]}, until)
        for key in keys:
            spans = {first: range(first, ends.get((_last_name(key), first), 0) + 1) for first in sampled[key]}
            numbers = [
                line for first, span in spans.items() if all(x in span for x in sampled[key][first]) for line in span
            ]
            text = {line: _cut(lines[line - 1].rstrip()) for line in numbers}
            if not text or len(text) > _MAX_LINES or (size := sum(map(len, text.values()))) > room:
                left_out[OVER_LIMIT if text else UNDEFINED] += 1
            else:
                sources[key], room = text, room - size
    profile.sources = sources
    return +left_out


def _obstacle(file: File | None, since: float, until: float) -> str | None:
    if not file:
        return UNREADABLE
    if file.changed > since:
        return CHANGED
    return OVER_LIMIT if time.monotonic() > until else None


def _wanted(profile: ProfileData) -> list[_Key]:
    """The application's come first, and then the heaviest. `<module>`, `<lambda>` and the like have no `def`."""
    functions = Analysis(profile).groups([])[()].functions
    named = (
        x for x in functions if x.file[:1] not in ("", "<") and not x.is_native and _last_name(x[:2]).isidentifier()
    )
    return [x[:2] for x in sorted(named, key=lambda x: (x.category != Category.APPLICATION, -functions[x].total))]


def _sampled_lines(profile: ProfileData) -> dict[_Key, dict[int, set[int]]]:
    """For each function, by its first line: a property's getter and setter share their name."""
    lines: defaultdict[_Key, defaultdict[int, set[int]]] = defaultdict(lambda: defaultdict(set))
    for name, file, line, first, _ in profile.locations:
        lines[profile.strings[name], profile.strings[file]][first].add(line or first)
    return dict(lines)


def _ends_in(lines: list[str], wanted: set[tuple[str, int]], until: float) -> dict[tuple[str, int], int]:
    """The last line of each wanted function. The rest of the file is not read once all are found."""
    ends = {}
    for name, first, last in definitions_in(lines, until):
        if (name, first) in wanted:
            ends[name, first] = last
            if len(ends) == len(wanted):
                break
    return ends


def _last_name(key: _Key) -> str:
    return key[0].rpartition(".")[2]


def _cut(line: str) -> str:
    return line if len(line) <= _MAX_WIDTH else line[: _MAX_WIDTH - 1] + "…"

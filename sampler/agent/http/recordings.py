"""The files in the store's flight/: what they are, reading one, and saving what the console shows as one."""

import json
import os
import re
import threading
import time
from contextlib import suppress
from typing import Any

from stillframe.sampler.agent.flight import RateLimit
from stillframe.sampler.agent.http import links
from stillframe.sampler.agent.http.server import Denial
from stillframe.sampler.formats.pprof.timeline import load_with_timeline
from stillframe.sampler.model.data import ProfileData
from stillframe.sampler.model.times import utc_text
from stillframe.sampler.sinks.archive import Archive
from stillframe.sampler.sinks.store.directory import FLIGHT
from stillframe.sampler.sinks.store.names import DUMP, Name, parse

MAX_VIEWS = 12  # that are saved in a minute
_VIEW, _THREADS = "-view", "dump-view"
_TRIGGERS = {
    "signal": "SIGUSR1 or SIGUSR2",
    "exit": "crashed or was killed",
    "unknown-exit": "ended in an unknown way",
    "cpu": "went over --trigger-cpu",
    "stall": "had a stalled event loop",
    "deadlock": "deadlocked",
    "view": "opened in the console",
}


def trigger_of(name: Name) -> str:
    """A profile's kind is MODE-TRIGGER or MODE-TRIGGER-PID, and a dump's is TRIGGER-dump-PID."""
    found = re.fullmatch(r"(?:(?:cpu|wall|gil|dump)-)?(.*?)(?:-dump)?(?:-([0-9]+))?", name.kind)
    assert found
    return f"process {found[2]} " * bool(found[2]) + _TRIGGERS.get(found[1], found[1])


def is_view(name: Name) -> bool:
    return name.kind.endswith(_VIEW)


def name_in(text: str) -> Name | None:
    """The name says when the file was recorded, even after it has been deleted."""
    return parse(text[:20].upper() + text[20:].lower())


class Recordings:
    def __init__(self, archive: Archive) -> None:
        self._archive, self._store = archive, archive.store
        self._limit, self._saving = RateLimit(MAX_VIEWS), threading.Lock()

    def names(self) -> list[Name]:
        return self._store.names(FLIGHT)

    def find(self, text: str) -> Name:
        """A request's text never becomes a path: it only picks a file from the store's own listing."""
        if not (wanted := name_in(text)):
            raise ValueError(f"{text!r} is not a recording's name. Give that of a file in the store's flight/")
        if wanted not in self.names():
            lost = f"The recording of {utc_text(wanted.start / 1000)} has been deleted, or is in another store."
            raise Denial(404, f"{lost} {links.RETENTION}")
        return wanted

    def profile(self, name: Name) -> ProfileData:
        return load_with_timeline(os.path.join(self._store.directory, FLIGHT, str(name)))

    def dump(self, name: Name) -> dict[str, Any]:
        """Returns it as the file has it: one process, or as /dump gives several."""
        with suppress(OSError, ValueError), self._store.open(name, FLIGHT) as file:
            if isinstance(whole := json.load(file), dict):
                return whole
        raise Denial(404, f"The dump {name} cannot be read. Open another recording.")

    def save_profile(self, profile: ProfileData, mode: str) -> Name | None:
        return self._if_written(self._archive.keep(profile, mode + _VIEW, FLIGHT)) if self._may_save() else None

    def save_dump(self, dump: dict[str, Any]) -> Name | None:
        if not self._may_save():
            return None
        name = self._store.name(time.time_ns(), 0, _THREADS, DUMP)
        self._archive.put(name, json.dumps(dump).encode(), FLIGHT)
        return self._if_written(name)

    def _may_save(self) -> bool:
        """While the store cannot be written, a view must not take the place of the periods that wait in memory."""
        with self._saving:
            if may_save := not self._archive.problem and self._limit.has_room:
                self._limit.spend()
            return may_save

    def _if_written(self, name: Name) -> Name | None:
        return name if name in self.names() else None

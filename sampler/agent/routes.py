"""What the agent serves."""

import json
import os
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import chain
from threading import Semaphore

from attach.errors import AttachError
from sampler import dumps, times, transform
from sampler.agent import metrics
from sampler.agent.daemon import Agent
from sampler.agent.extras import heap_of
from sampler.agent.server import Answer, Denial, Request, Route
from sampler.errors import ProfileError
from sampler.formats import FORMATS
from sampler.model import ProfileData
from sampler.sinks.query import Catalogue, Window, load_remaining
from sampler.sources.heap import HeapSource
from sampler.target import Dump

MAX_SECONDS, MAX_RECORDINGS, MAX_OTHERS = 300, 8, 4
MAX_STORED_BYTES = 8 << 20
_TYPES = {
    "html": "text/html; charset=utf-8",
    "folded": "text/plain; charset=utf-8",
    "pprof": "application/octet-stream",
}


class Routes:
    def __init__(self, agent: Agent, dump: Callable[[int, bool], Dump]) -> None:
        """`dump` takes a PID, and whether to include tasks."""
        self._agent, self._dump = agent, dump

    def table(self) -> dict[str, Route]:
        others = Semaphore(MAX_OTHERS)
        return {
            "/": Route(self._page, others),
            "/debug/pprof/profile": Route(self._profile, Semaphore(MAX_RECORDINGS)),
            "/debug/pprof/heap": Route(self._heap, others),
            "/flight": Route(self._flight, others),
            "/dump": Route(self._dumps, others),
            "/healthz": Route(self._health),
            "/metrics": Route(lambda _: Answer(metrics.exposition(self._agent).encode(), "text/plain; version=0.0.4")),
        }

    def _health(self, _: Request) -> Answer:
        """Having no target is healthy: the agent waits for one."""
        if not self._agent.profiler.is_active or self._agent.archive.unsaved:
            raise Denial(503, "the store cannot be written" if self._agent.archive.unsaved else "sampling has ended")
        return Answer(b"ok\n")

    def _profile(self, request: Request) -> Answer:
        encode, seconds = self._encoder(request, "pprof"), _seconds(request, 30, MAX_SECONDS)
        with suppress(RuntimeError), self._agent.profiler.start_recording(keep_totals=True) as recording:
            until = recording.start_time / 1e9 + seconds
            while (left := until - time.monotonic()) > 0 and not request.is_abandoned():
                if self._agent.is_ending.wait(min(left, 0.5)):
                    break
            return encode(recording.profile()._data)
        raise Denial(503, "The agent is stopping.")

    def _heap(self, request: Request) -> Answer:
        encode = self._encoder(request, "pprof")
        if request.query.get("format", "").strip().lower() == "gecko":
            raise ValueError("the Gecko format holds only time. Ask for pprof or html")
        if not (heap := heap_of(self._pids(request), self._agent.extras.describe, HeapSource())):
            raise Denial(404, "No target has the heap probe. Start one as `stillframe heap -- CMD`.")
        return encode(heap)

    def _flight(self, request: Request) -> Answer:
        flight = self._agent.flight
        return self._encoder(request, "pprof")(flight.last(_seconds(request, flight.seconds, flight.seconds)))

    def _page(self, request: Request) -> Answer:
        encode, agent = self._encoder(request, "html"), self._agent
        window = Window(*(times.moment(request.query[end]) if end in request.query else None for end in Window._fields))
        if window == Window():
            return encode(agent.flight.last(agent.flight.seconds))
        if window.since and time.time() - window.since <= agent.flight.seconds:  # it still has their timestamps
            return encode(agent.flight.last(time.time() - window.since, until=window.until))
        paths: list[str] = []
        with agent.cutting:
            current = agent.recording.profile()._data
            with suppress(ProfileError):  # nothing is stored yet
                catalogue = Catalogue(agent.archive.store.directory, agent.settings.kind)
                paths = catalogue.paths(catalogue.within(window))
        if sum(os.path.getsize(path) for path in paths if os.path.exists(path)) > MAX_STORED_BYTES:
            raise Denial(413, "That range is too much for the agent. Ask for less, or use `stillframe report STORE`.")
        latest = [current] * window.overlaps(current.start_time / 1e9, time.time())
        if not paths and not latest:
            raise Denial(404, f"There is no profile {window}.")
        current.timeline = []
        return encode(transform.merge(chain(load_remaining(paths), latest)))

    def _dumps(self, request: Request) -> Answer:
        tasks = request.query.get("tasks", "0").lower() in ("1", "true", "yes")
        found = [*self._each_dump(self._pids(request), tasks)]
        if request.query.get("format", "json").lower() == "text":
            texts = (
                dumps.as_text(each) if isinstance(each, Dump) else f"Process {each[0]}: {each[1]}" for each in found
            )
            return Answer("".join(f"{text}\n\n" for text in texts).encode(errors="backslashreplace"))
        described = [
            dumps.as_json(each, tasks) if isinstance(each, Dump) else {"pid": each[0], "error": each[1]}
            for each in found
        ]
        return Answer(json.dumps({"processes": described}).encode(), "application/json")

    def _each_dump(self, pids: list[int], tasks: bool) -> Iterator[Dump | tuple[int, str]]:
        for pid in pids:
            try:
                yield self._dump(pid, tasks)
            except AttachError as error:
                yield pid, str(error)

    def _pids(self, request: Request) -> list[int]:
        pids = [pid for pid in self._agent.profiler.pids if request.query.get("pid", str(pid)).strip() == str(pid)]
        if "pid" in request.query and not pids:
            raise Denial(404, "That process is not among the agent's targets.")
        return pids

    def _encoder(self, request: Request, default: str) -> Callable[[ProfileData], Answer]:
        """Checks `format` and `pid` before any work is done."""
        known, name = {each.name: each for each in FORMATS}, request.query.get("format", default).strip().lower()
        if name not in known:
            raise ValueError(f"{name!r} is not a format. Give one of {', '.join(known)}")
        wanted = {"pid": [*map(str, self._pids(request))]} if "pid" in request.query else None
        return lambda profile: Answer(
            known[name].encode(transform.select(profile, wanted) if wanted else profile),
            _TYPES.get(name, "application/json"),
        )


def _seconds(request: Request, default: float, most: float) -> float:
    seconds = times.duration(request.query["seconds"]) if "seconds" in request.query else default
    if seconds > most:
        raise ValueError(f"seconds is over the limit. Ask for at most {most:g}")
    return seconds

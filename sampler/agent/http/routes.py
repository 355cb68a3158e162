"""The agent's URL paths, and their query parameters."""

import json
import re
import time
from collections.abc import Callable, Collection
from contextlib import suppress
from threading import Semaphore

from stillframe.attach.errors import AttachError
from stillframe.sampler.agent.daemon import Agent
from stillframe.sampler.agent.extras import heap_of
from stillframe.sampler.agent.http import history
from stillframe.sampler.agent.http.server import Denial, Request, Response, Route
from stillframe.sampler.api import dumps
from stillframe.sampler.api.target import Dump
from stillframe.sampler.errors import ProfileError
from stillframe.sampler.formats import FORMATS
from stillframe.sampler.model import times, transform
from stillframe.sampler.model.data import ProfileData
from stillframe.sampler.sinks.store.query import Window
from stillframe.sampler.sources.heap import HeapSource

MAX_SECONDS, MAX_RECORDINGS, MAX_OTHERS = 300, 8, 4
_YES, _NO = ("1", "true", "yes", "on"), ("0", "false", "no", "off")
_SHORTEST_RANGE = 0.001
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
            "/": Route(self._page, ("since", "until", "type", "format", "pid"), others),
            "/debug/pprof/profile": Route(self._profile, ("seconds", "format", "pid"), Semaphore(MAX_RECORDINGS)),
            "/debug/pprof/heap": Route(self._heap, ("format", "pid"), others),
            "/flight": Route(self._flight, ("seconds", "format", "pid"), others),
            "/dump": Route(self._dumps, ("tasks", "format", "pid"), others),
            "/healthz": Route(self._health),
            "/metrics": Route(self._metrics),
        }

    def _metrics(self, _: Request) -> Response:
        from stillframe.sampler.agent.http.metrics import exposition  # only an agent that is scraped pays its memory

        return Response(exposition(self._agent), "text/plain; version=0.0.4")

    def _health(self, _: Request) -> Response:
        """Having no target is healthy: the agent waits for one."""
        if problem := self._agent.archive.problem:
            raise Denial(503, f"the store cannot be written: {problem}")
        if not self._agent.profiler.is_active:
            raise Denial(503, "sampling has ended")
        return Response(b"ok\n")

    def _profile(self, request: Request) -> Response:
        encode, seconds = _encoder(request, "pprof"), _seconds(request, 30, MAX_SECONDS)
        self._targets(request)
        with suppress(RuntimeError), self._agent.profiler.start_recording(keep_totals=True) as recording:
            until = recording.start_time / 1e9 + seconds
            while (left := until - time.monotonic()) > 0 and not request.is_abandoned():
                if self._agent.is_ending.wait(min(left, 0.5)):
                    break
            return encode(_of_process(recording.profile()._data, _pid(request)))
        raise Denial(503, "The agent is stopping.")

    def _heap(self, request: Request) -> Response:
        encode = _encoder(request, "pprof")
        if request.query.get("format") == "gecko":
            raise ValueError("the Gecko format holds only time. Ask for pprof or html")
        if not (heap := heap_of(self._targets(request), self._agent.extras.labels_of, HeapSource())):
            raise Denial(404, "No target has the heap probe. Start one as `stillframe heap -- CMD`.")
        return encode(heap)

    def _flight(self, request: Request) -> Response:
        encode, pid, flight = _encoder(request, "pprof"), _pid(request), self._agent.flight
        seconds = _seconds(request, flight.seconds, flight.seconds)
        return encode(_sampled(flight.last(seconds), pid, f"in the last {seconds:g} s"))

    def _page(self, request: Request) -> Response:
        encode, pid, window = _encoder(request, "html"), _pid(request), _window(request)
        profile = history.profile_of(self._agent, window, request.query.get("type"))
        covered = Window(profile.start_time / 1e9, (profile.start_time + profile.duration) / 1e9)
        return encode(_sampled(profile, pid, str(covered)))

    def _dumps(self, request: Request) -> Response:
        tasks = _choice(request, "tasks", _YES + _NO, "no") in _YES
        is_text = _choice(request, "format", ("json", "text"), "json") == "text"
        results: list[object] = []
        for pid in self._targets(request):
            try:
                dump = self._dump(pid, tasks)
                results.append(dumps.as_text(dump) if is_text else dumps.as_json(dump, tasks))
            except AttachError as error:
                results.append(f"Process {pid}: {error}" if is_text else {"pid": pid, "error": str(error)})
        if is_text:
            return Response("".join(f"{text}\n\n" for text in results).encode(errors="backslashreplace"))
        return Response(json.dumps({"processes": results}).encode(), "application/json")

    def _targets(self, request: Request) -> list[int]:
        """Returns the PIDs that the request may read. A client must not reach a process that is not a target."""
        wanted, pids = _pid(request), self._agent.profiler.pids
        if wanted is not None and wanted not in pids:
            raise Denial(
                404, f"Process {wanted} is not among the agent's targets. If it was one, ask /?since=1h&pid={wanted}."
            )
        return pids if wanted is None else [wanted]


def _encoder(request: Request, default: str) -> Callable[[ProfileData], Response]:
    """Checks `format` before any work is done."""
    known = {each.name: each for each in FORMATS}
    name = _choice(request, "format", known, default)

    def encode(profile: ProfileData) -> Response:
        try:
            return Response(known[name].encode(profile), _TYPES.get(name, "application/json"))
        except ProfileError as error:  # the message's last sentence is advice about file names, so it is replaced
            raise ValueError(f"{str(error).rpartition('. ')[0] or error}. Ask for pprof or html") from None

    return encode


def _of_process(profile: ProfileData, pid: int | None) -> ProfileData:
    return profile if pid is None else transform.select(profile, {"pid": [str(pid)]})


def _sampled(profile: ProfileData, pid: int | None, when: str) -> ProfileData:
    """Selects a process's past samples. It need not be a target any more, as it may have exited."""
    if not (selected := _of_process(profile, pid)).totals and pid is not None:
        raise Denial(404, f"Process {pid} has no samples {when}. Ask for a longer time with /?since=, or without pid.")
    return selected


def _choice(request: Request, key: str, choices: Collection[str], default: str) -> str:
    if (value := request.query.get(key, default)) not in choices:
        raise ValueError(f"{key} cannot be {value!r}. Give one of {', '.join(choices)}")
    return value


def _pid(request: Request) -> int | None:
    if (text := request.query.get("pid")) and not re.fullmatch("[0-9]{1,10}", text):
        raise ValueError(f"{text!r} is not a process id. Give one number")
    return int(text) if text else None


def _window(request: Request) -> Window:
    now = time.time()
    since, until = (_moment(request.query[end]) if end in request.query else None for end in Window._fields)
    if since is not None and since >= now:
        raise ValueError(f"since is not in the past: it is now {times.utc_text(now)}. Give an earlier time, such as 1h")
    if since is not None and until is not None and until - since < _SHORTEST_RANGE:
        raise ValueError(f"the range {Window(since, until)} ends before it begins. Give since the earlier time")
    return Window(since, until)


def _moment(text: str) -> float:
    """Restores the + of an offset from UTC, which decoding the query has turned into a space."""
    return times.moment(re.sub(r"(:\d\d(?:\.\d+)?) (\d\d(?::?\d\d)?)$", r"\1+\2", text))


def _seconds(request: Request, default: float, most: float) -> float:
    seconds = times.duration(request.query["seconds"]) if "seconds" in request.query else default
    if seconds > most:
        raise ValueError(f"seconds is over the limit. Ask for at most {most:g}")
    return seconds

"""The agent's URL paths, and the parameters that each takes."""

import json
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from threading import Semaphore

from stillframe.attach.errors import AttachError
from stillframe.sampler.agent.daemon import Agent
from stillframe.sampler.agent.extras import heap_of
from stillframe.sampler.agent.http import comparison, downloads, history, parameters
from stillframe.sampler.agent.http.console.chart import Chart
from stillframe.sampler.agent.http.console.pages import Pages
from stillframe.sampler.agent.http.console.status import Status
from stillframe.sampler.agent.http.recordings import Recordings
from stillframe.sampler.agent.http.server import Denial, Request, Response, Route
from stillframe.sampler.api import dumps
from stillframe.sampler.api.target import Dump
from stillframe.sampler.sinks.store.names import DUMP, Name
from stillframe.sampler.sources.heap import HeapSource

MAX_SECONDS, MAX_RECORDINGS, MAX_OTHERS, MAX_POLLS = 300, 8, 4, 2
_YES, _NO = ("1", "true", "yes", "on"), ("0", "false", "no", "off")
_OF_PAGE = "since", "until", "type", "format", "pid", "recording", "files", *history.EARLIER


class Routes:
    def __init__(self, agent: Agent, dump: Callable[[int, bool], Dump]) -> None:
        """`dump` takes a PID, and whether to include tasks."""
        self._agent, self._dump, self._mode = agent, dump, agent.settings.mode
        self._recordings, self._chart = Recordings(agent.archive), Chart(agent)
        self._status = Status(agent, self._recordings)
        self._pages = Pages(agent, self._status)

    def table(self) -> dict[str, Route]:
        others, polls, explain = Semaphore(MAX_OTHERS), Semaphore(MAX_POLLS), self._pages.of_failure
        return {
            "/": Route(self._page, _OF_PAGE, others, explain),
            "/debug/pprof/profile": Route(self._profile, ("seconds", "format", "pid"), Semaphore(MAX_RECORDINGS)),
            "/debug/pprof/heap": Route(self._heap, ("format", "pid"), others),
            "/flight": Route(self._flight, ("seconds", "format", "pid"), others),
            "/dump": Route(self._dumps, ("tasks", "format", "pid"), others),
            "/threads": Route(self._threads, ("tasks", "pid"), others, explain),
            "/status": Route(lambda _: _json(self._status.as_json()), (), polls),
            "/chart": Route(self._columns, ("since", "until", "type"), polls),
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
        format, seconds = downloads.format_of(request, "pprof"), parameters.seconds(request, 30, MAX_SECONDS)
        self._targets(request)
        with suppress(RuntimeError), self._agent.profiler.start_recording(keep_totals=True) as recording:
            until = recording.start_time / 1e9 + seconds
            while (left := until - time.monotonic()) > 0 and not request.is_abandoned():
                if self._agent.is_ending.wait(min(left, 0.5)):
                    break
            profile = history.of_process(recording.profile()._data, parameters.pid(request))
            return downloads.encoded(profile, format, self._mode)
        raise Denial(503, "The agent is stopping.")

    def _heap(self, request: Request) -> Response:
        if (format := downloads.format_of(request, "pprof")).name == "gecko":
            raise ValueError("the Gecko format holds only time. Ask for pprof or html")
        if not (heap := heap_of(self._targets(request), self._agent.extras.labels_of, HeapSource())):
            raise Denial(404, "No target has the heap probe. Start one as `stillframe heap -- CMD`.")
        return downloads.encoded(heap, format, "heap")

    def _flight(self, request: Request) -> Response:
        format, pid, flight = downloads.format_of(request, "pprof"), parameters.pid(request), self._agent.flight
        seconds = parameters.seconds(request, flight.seconds, flight.seconds)
        profile = history.sampled(flight.last(seconds), pid, f"in the last {seconds:g} s")
        return downloads.encoded(profile, format, self._mode)

    def _page(self, request: Request) -> Response:
        has_console = request.is_browser and "format" not in request.query
        if (text := request.query.get("recording")) and (name := self._recordings.find(text)).extension == DUMP:
            return self._stored_dump(request, name, has_console)
        format = downloads.format_of(request, "html")
        if format.name != "html" and any(key in request.query for key in history.EARLIER):
            raise ValueError("a comparison is only a page. Ask for html, or for each range by itself")
        view = history.Search(self._agent, self._recordings, request, is_kept=has_console).view()
        if has_console:
            return self._pages.of_view(view)
        subject = f"{view.type} pid {view.link['pid']}" if "pid" in view.link else str(view.type)
        if view.sides[1:]:
            starts = tuple(each.window.since or 0 for each in reversed(view.sides))
            page = Response(comparison.page_of(view), downloads.HTML)
            return downloads.named(page, f"{subject} diff", starts, format.extension)
        (profile,) = view.profiles
        profile.facts = profile.facts._replace(notes=(*profile.facts.notes, *view.notes))
        return downloads.encoded(profile, format, subject)

    def _stored_dump(self, request: Request, name: Name, has_console: bool) -> Response:
        parameters.choice(request, "format", ["json"], "json")
        if others := sorted({*request.query} - {"recording", "format"}):
            raise ValueError(f"that recording is a dump, which takes no {others[0]}. Leave that out")
        dump = self._recordings.dump(name)
        if has_console:
            return self._pages.of_dump(dump, name)
        return downloads.named(_json(dump), name.kind, (name.start / 1000,), ".json")

    def _columns(self, request: Request) -> Response:
        return _json(self._chart.as_json(request.spelled.get("type"), parameters.window(request)))

    def _threads(self, request: Request) -> Response:
        dump = {"processes": [*self._dumped(request, is_text=False)]}
        return self._pages.of_dump(dump, self._recordings.save_dump(dump) if request.is_browser else None)

    def _dumps(self, request: Request) -> Response:
        is_text = parameters.choice(request, "format", ("json", "text"), "json") == "text"
        results = [*self._dumped(request, is_text)]
        if is_text:
            return Response("".join(f"{text}\n\n" for text in results).encode(errors="backslashreplace"))
        return _json({"processes": results})

    def _dumped(self, request: Request, is_text: bool) -> Iterator[object]:
        tasks = parameters.choice(request, "tasks", _YES + _NO, "no") in _YES
        for pid in self._targets(request):
            try:
                dump = self._dump(pid, tasks)
                yield dumps.as_text(dump) if is_text else dumps.as_json(dump, tasks)
            except AttachError as error:
                yield f"Process {pid}: {error}" if is_text else {"pid": pid, "error": str(error)}

    def _targets(self, request: Request) -> list[int]:
        """Returns the PIDs that the request may read. A client must not reach a process that is not a target."""
        wanted, pids = parameters.pid(request), self._agent.profiler.pids
        if wanted is not None and wanted not in pids:
            raise Denial(
                404, f"Process {wanted} is not among the agent's targets. If it was one, ask /?since=1h&pid={wanted}."
            )
        return pids if wanted is None else [wanted]


def _json(value: object) -> Response:
    return Response(json.dumps(value).encode(), downloads.JSON)

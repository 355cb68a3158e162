"""Puts the console above a profile, a comparison, a dump or a failure. Its markup, style and script are in static/."""

import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from stillframe.sampler.agent.daemon import Agent
from stillframe.sampler.agent.http import comparison, links, parameters
from stillframe.sampler.agent.http.console.status import Status
from stillframe.sampler.agent.http.downloads import HTML
from stillframe.sampler.agent.http.history import BEFORE, View
from stillframe.sampler.agent.http.recordings import MAX_VIEWS, is_view, name_in, trigger_of
from stillframe.sampler.agent.http.server import Request, Response
from stillframe.sampler.formats import FORMATS, html
from stillframe.sampler.model.data import SAMPLES, ProfileData
from stillframe.sampler.sinks.store.names import Name
from stillframe.sampler.sinks.store.query import TIME_KINDS, Window

_SOURCES = Path(__file__).with_name("static")
_SCRIPTS = "address", "times", "status", "threads", "chart", "controls"
_EMPTY = "There are no samples in this range: the targets were idle, or there was none."


class Pages:
    def __init__(self, agent: Agent, status: Status) -> None:
        self._agent, self._status = agent, status

    def of_view(self, view: View) -> Response:
        notes = view.notes + [_EMPTY] * (view.type.kind in TIME_KINDS and not any(x.totals for x in view.profiles))
        name = name_in(view.link.get("recording", ""))
        surround = self._surround(
            link=view.link,
            type=str(view.type),
            ranges=[each.window for each in view.sides],
            notes=notes,
            trigger=name and not is_view(name) and trigger_of(name),
            formats=[each.name for each in FORMATS if each.name != "gecko" or view.profiles[0].count_index == 0],
        )
        page = comparison.page_of(view, surround) if view.sides[1:] else html.encode(view.profiles[0], surround)
        return Response(page, HTML)

    def of_dump(self, dump: dict[str, Any], name: Name | None) -> Response:
        """`name` is None if the dump is not in the store."""
        unsaved = f"at most {MAX_VIEWS} views a minute are saved, for a browser, and while the store can be written"
        return self._alone(
            200,
            link=name and {"recording": str(name)},
            notes=[f"These threads were not saved, so this address will show others: {unsaved}."] * (not name),
            trigger=name and not is_view(name) and trigger_of(name),
            processes=dump.get("processes", [dump]),
            taken=name.start / 1000 if name else time.time(),
            formats=["json"] * bool(name),
        )

    def of_failure(self, request: Request, status: int, text: str) -> Response:
        """The console keeps as much of the request as can be understood, so that the reader can put it right."""
        ranges, link = list[Window](), None
        with suppress(ValueError):
            windows = {prefix: self._ended(parameters.window(request, prefix)) for prefix in ("", BEFORE)}
            if status != 400 and windows[""] != Window():
                link = dict(request.spelled)
                for prefix, window in windows.items():
                    link |= links.range_parameters(window, prefix)
            if name := name_in(request.query.get("recording", "")):
                windows[""] = Window(name.start / 1000, name.end / 1000)
            ranges = [*windows.values()]
        typed = [request.spelled.get(end, "") for end in Window._fields] if status == 400 else None
        return self._alone(
            status, link=link, type=request.spelled.get("type"), ranges=ranges, typed=typed, failure=text
        )

    def _ended(self, window: Window) -> Window:
        """An open range ends where the next file will begin."""
        if window.since is None or window.until is not None:
            return window
        return Window(window.since, stored if (stored := self._agent.stored_until) > window.since + 1 else time.time())

    def _alone(self, status: int, **shown: object) -> Response:
        return Response(html.encode(ProfileData([SAMPLES]), self._surround(is_alone=True, **shown)), HTML, status)

    def _surround(self, **shown: object) -> html.Surround:
        markup, style, *scripts = (
            (_SOURCES / name).read_text("utf-8")
            for name in ("console.html", "console.css", *(f"{each}.js" for each in _SCRIPTS))
        )
        # In a block, the script's names cannot clash with the page's.
        return html.Surround(
            markup, style, "\n".join(["{", *scripts, "}"]), {"status": self._status.as_json(), **shown}
        )

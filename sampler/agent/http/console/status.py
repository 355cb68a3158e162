"""Whom the agent watches, whether its parts work, and what its store offers. Times are in seconds since the epoch."""

import time
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from typing import Any

import psutil

from stillframe.sampler.agent.daemon import Agent
from stillframe.sampler.agent.http.profile_types import types_among
from stillframe.sampler.agent.http.recordings import Recordings, is_view, trigger_of
from stillframe.sampler.agent.programs import program_of
from stillframe.sampler.model.text import printable, shortened
from stillframe.sampler.sinks.store.names import DUMP, Name, names_in

MAX_LISTED = 200  # targets, and recordings
_GOOD, _LIMITED, _BAD = "good", "limited", "bad"


class Status:
    def __init__(self, agent: Agent, recordings: Recordings) -> None:
        self._agent, self._recordings = agent, recordings
        self._target = lru_cache(MAX_LISTED)(self._describe)

    def as_json(self) -> dict[str, Any]:
        agent = self._agent
        pids, watched, now = agent.profiler.pids, agent.watched, time.time()
        kinds = {each.kind for each in names_in(agent.archive.store.directory) if each.extension != DUMP}
        recordings = sorted(self._recordings.names(), key=lambda each: (is_view(each), -each.end))
        return {
            "now": now,
            "started": agent.started,
            "flight": agent.flight.seconds,
            "mode": agent.settings.mode,
            "target_count": len(pids),
            "targets": [self._target(pid, watched.get(pid, now)) for pid in pids[:MAX_LISTED]],
            "health": [{"part": part, "state": state, "text": printable(text)} for part, state, text in self._health()],
            "types": [{"type": str(each), "kind": each.kind} for each in types_among({agent.settings.mode, *kinds})],
            "recording_count": len(recordings),
            "recordings": [*map(_recording, recordings[:MAX_LISTED])],
        }

    def _describe(self, pid: int, since: float) -> dict[str, object]:
        """A command line can hold secrets, so only the name of its program is given."""
        labels, program = self._agent.extras.labels_of(pid), ""
        with suppress(psutil.Error):
            found = program_of(psutil.Process(pid).cmdline(), {})
            program = found.server or found.name
        service = shortened(labels.get("service", ""))
        return {"pid": pid, "since": since, "service": service, "program": shortened(program or "python")}

    def _health(self) -> Iterator[tuple[str, str, str]]:
        agent, archive = self._agent, self._agent.archive
        yield "sampling", *self._sampling()
        if archive.problem:
            yield "store", _BAD, f"{archive.store.directory} cannot be written: {archive.problem}"
        else:
            losses = [f"Files given up: {archive.lost:,}."] * bool(archive.lost)
            losses += [f"Deleted early, as the volume was full: {archive.store.evicted:,}."] * bool(
                archive.store.evicted
            )
            writing = f"A profile every {agent.settings.period:g} s goes to {archive.store.directory}."
            yield "store", _LIMITED if losses else _GOOD, " ".join([writing, *losses])
        for spool in archive.spools:
            problem, counts = spool.problem, spool.counts
            uploads = f"{counts['sent']:,} sent, {len(spool.waiting()):,} waiting, {counts['given_up']:,} given up"
            state = _BAD if problem else _GOOD if counts["sent"] else "untried"
            yield spool.backend.protocol, state, f"{spool.backend.address}: {f'{problem}. ' * bool(problem)}{uploads}."

    def _sampling(self) -> tuple[str, str]:
        agent = self._agent
        if not agent.profiler.is_active:
            return _BAD, f"It has ended: {agent.profiler.error or 'the target has exited'}."
        counts, rate, asked = agent.profiler.statistics, agent.budget.rate, agent.settings.rate
        limits = [f"--budget has lowered the rate from {asked:g} Hz."] * (rate < asked)
        limits += [f"Processes that could not be read: {counts.refusals:,}. The log says why."] * bool(counts.refusals)
        if counts.dropped > counts.taken / 10 + 10:
            limits.append("Many samples are dropped. The profile's details say why.")
        taken = f"{counts.taken:,} samples taken and {counts.dropped:,} dropped"
        return _LIMITED if limits else _GOOD, " ".join(
            [f"{agent.settings.mode} mode, {rate:.4g} Hz, {taken}.", *limits]
        )


def _recording(name: Name) -> dict[str, object]:
    times = {"since": name.start / 1000, "until": name.end / 1000}
    return {
        "name": str(name),
        "trigger": trigger_of(name),
        "is_dump": name.extension == DUMP,
        "is_view": is_view(name),
    } | times

"""Finds what a request to / asks for: in the flight recorder, in one of its files, or in the store's periods."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field

from stillframe.sampler.agent.daemon import Agent
from stillframe.sampler.agent.http import links, parameters, reading
from stillframe.sampler.agent.http.links import Seal
from stillframe.sampler.agent.http.profile_types import WALL_CPU, Type, type_of
from stillframe.sampler.agent.http.recordings import Recordings
from stillframe.sampler.agent.http.server import Denial, Request
from stillframe.sampler.model import transform
from stillframe.sampler.model.data import ProfileData
from stillframe.sampler.sinks.store.names import Name, text_of_kind
from stillframe.sampler.sinks.store.query import TIME_KINDS, Window, latest, profiles_in

BEFORE = "before_"  # the prefix of the parameters of a comparison's earlier range
_RANGE = "since", "until", "files"
EARLIER = tuple(BEFORE + key for key in (*_RANGE, "recording"))
_MARGIN = 0.005
_NOT_DURABLE = "The store cannot be written, so this link will not show the same data later."


@dataclass
class Side:
    """One range's data. It is either stored files and the current period, or one profile that is in memory."""

    window: Window
    link: dict[str, str]
    names: Sequence[Name] = ()
    unstored: Sequence[ProfileData] = ()
    whole: ProfileData | None = None


@dataclass
class View:
    type: Type
    sides: list[Side]  # the range, and in a comparison the earlier one after it
    link: dict[str, str]
    profiles: list[ProfileData]  # one for each side
    notes: list[str] = field(default_factory=list)  # what the reader must know to trust it


def of_process(profile: ProfileData, pid: int | None) -> ProfileData:
    return profile if pid is None else transform.select(profile, {"pid": [str(pid)]})


def sampled(profile: ProfileData, pid: int | None, when: str) -> ProfileData:
    """Selects a process's past samples. It need not be a target any more, as it may have exited."""
    if not (selected := of_process(profile, pid)).totals and pid is not None:
        raise Denial(404, f"Process {pid} has no samples {when}. Ask for a longer time with /?since=, or without pid.")
    return selected


class Search:
    """One request. If it `is_kept`, what it finds only in memory is stored first, so that its link will last."""

    def __init__(self, agent: Agent, recordings: Recordings, request: Request, is_kept: bool) -> None:
        self._agent, self._recordings, self._request, self._is_kept = agent, recordings, request, is_kept
        self._directory, self._mode = agent.archive.store.directory, agent.settings.mode
        self._notes: list[str] = []

    def view(self) -> View:
        agent, request = self._agent, self._request
        pid, window = parameters.pid(request), parameters.window(request)
        parameters.window(request, BEFORE)  # so that a mistake is found before anything is stored
        if "recording" in request.query:
            type_, side = self._type_in(name := self._recording()), self._side_in(name)
        else:
            type_ = self._type(window)
            side = self._range(type_, window)
        sides = [side, *([self._earlier(type_, side.window)] if request.query.keys() & EARLIER else [])]
        if is_outline := reading.is_long(agent, [name for each in sides for name in each.names]):
            self._notes.append(reading.OUTLINE)
        profiles = [sampled(self._profile(type_, each, is_outline), pid, str(each.window)) for each in sides]
        link = {"type": str(type_)} | {key: text for each in sides for key, text in each.link.items()}
        link |= {} if pid is None else {"pid": str(pid)}
        return View(type_, sides, link, profiles, [*dict.fromkeys(self._notes)])

    def _profile(self, type_: Type, side: Side, is_outline: bool) -> ProfileData:
        if side.whole:
            side.whole.choose_main(type_.value)
            return reading.outline_of(side.whole) if is_outline else side.whole
        profile = reading.merged(self._agent, self._request, type_, side.names, side.unstored, is_outline)
        if lost := profile.facts.unreadable_parts:
            self._notes.append(f"{lost:,} of the stored files {side.window} cannot be read, and the totals lack them.")
        return profile

    def _type(self, window: Window) -> Type:
        spelled, seal = self._request.spelled.get("type"), links.seal_in(self._request, window, "")
        names = profiles_in(self._directory) if spelled and spelled != self._mode else []
        try:
            type_ = type_of(spelled, self._mode, {each.kind for each in names})
        except ValueError:
            if seal:
                raise _all_deleted(window) from None
            raise
        if seal and str(type_) != spelled:
            raise _all_deleted(window)
        # A wall profile has CPU time too, which is what is meant unless the range has an earlier run's CPU profiles.
        if (type_.kind, self._mode) == ("cpu", "wall") and not seal:
            has_own = window != Window() and any(each.kind == "cpu" and window.touches(each) for each in names)
            return type_ if has_own else WALL_CPU
        return type_

    def _recording(self, prefix: str = "") -> Name:
        if given := [prefix + key for key in _RANGE if prefix + key in self._request.query]:
            raise ValueError(f"a recording has its own times. Give either {prefix}recording or {given[0]}")
        return self._recordings.find(self._request.query[f"{prefix}recording"])

    def _type_in(self, recording: Name) -> Type:
        mode, spelled = recording.kind.partition("-")[0], self._request.spelled.get("type")
        try:
            return type_of(spelled, mode, ())
        except ValueError:
            raise ValueError(f"that recording has no values of type {spelled!r}. Give {mode}") from None

    def _side_in(self, recording: Name, prefix: str = "") -> Side:
        profile = self._recordings.profile(recording)
        return Side(links.extent_of([recording]), {f"{prefix}recording": str(recording)}, whole=profile)

    def _side_of(self, recent: ProfileData, prefix: str = "") -> Side | None:
        """Returns None if too many views have been saved, so that whole periods must stand in for this one."""
        if self._is_kept and (name := self._recordings.save_profile(recent, self._mode)):
            return self._side_in(name, prefix)  # read back, so that the first look is the same as every later one
        if self._is_kept and not self._agent.archive.problem:
            return None
        self._notes += [_NOT_DURABLE] * self._is_kept
        return Side(covered := _covered_by(recent), links.range_parameters(covered, prefix), whole=recent)

    def _range(self, type_: Type, window: Window) -> Side:
        agent, seal = self._agent, links.seal_in(self._request, window, "")
        if seal or type_.kind != self._mode:
            return self._stored(type_, self._names(type_), window, seal)
        if recent := self._from_flight(type_, window):
            if side := self._side_of(recent):
                return side
            window = _covered_by(recent)
        if self._is_kept and window.overlaps(agent.stored_until, time.time()) and not agent.store_early():
            self._notes.append("The newest samples are not stored yet, and so are left out. Ask again in a minute.")
        if self._is_kept and not agent.archive.problem:
            return self._stored(type_, self._names(type_), window, None)
        with agent.cutting:
            names = [each for each in self._names(type_) if window.touches(each)]
            current = agent.recording.profile()._data
        current.timeline, begun = [], current.start_time / 1e9
        if not window.overlaps(begun, time.time()):
            return self._stored(type_, names, window, None)
        self._notes += [_NOT_DURABLE] * self._is_kept
        covered = Window(names[0].start / 1000 if names else begun, _covered_by(current).until)
        return Side(covered, links.range_parameters(covered), names, [current])

    def _from_flight(self, type_: Type, window: Window) -> ProfileData | None:
        """The flight recorder is preferred for its timestamps. Returns None if it lacks part of the range: what an
        earlier run or another writer stored, or what a full buffer has dropped."""
        flight, writer = self._agent.flight, self._agent.archive.store.writer
        if window == Window():
            return flight.last(flight.seconds)
        if window.since is None or time.time() - window.since > flight.seconds:
            return None
        if any(each.writer != writer and window.touches(each) for each in self._names(type_)):
            return None
        recent = flight.last(time.time() - window.since, until=window.until)
        return recent if recent.duration and recent.facts.lost_start is None else None

    def _earlier(self, type_: Type, later: Window) -> Side:
        """No sample may be on both sides, so a file that reaches into the later range is left out."""
        if f"{BEFORE}recording" in self._request.query:
            if later.touches(name := self._recording(BEFORE)):
                raise ValueError(f"the two sides overlap. Compare the range {later} with another recording")
            return self._side_in(name, BEFORE)
        since, until = parameters.window(self._request, BEFORE)
        window = Window(since, until or later.since)
        if not (seal := links.seal_in(self._request, window, BEFORE)) and (window.until or 0) <= (later.since or 0):
            # The margin keeps the two apart, though the flight recorder's clock is not that of the files' names.
            apart = Window(since, min(window.until or 0, (later.since or 0) - _MARGIN))
            recent = type_.kind == self._mode and self._from_flight(type_, apart)
            if side := recent and self._side_of(recent, BEFORE):
                return side
        names = [each for each in self._names(type_) if not later.touches(each)]
        if not seal and not any(map(window.touches, names)):
            lack = f"There is no profile {window} to compare with, outside the range {later}."
            raise Denial(404, f"{lack} Choose another time.")
        return self._stored(type_, names, window, seal, BEFORE)

    def _stored(self, type_: Type, names: list[Name], window: Window, seal: Seal | None, prefix: str = "") -> Side:
        if not seal:
            if not (touched := [*filter(window.touches, names)]):
                raise Denial(404, self._nothing_in(type_, window))
            window = links.extent_of(touched)
        names = links.inside(names, window) if seal or self._is_kept else touched
        if not (names := latest(names) if type_.is_state else names):
            raise _all_deleted(window)
        found = Seal.of(str(type_), window, names)
        if seal and (change := seal.change_to(found)):
            self._notes.append(change)
        return Side(window, links.range_parameters(window, prefix) | {f"{prefix}files": str(seal or found)}, names)

    def _nothing_in(self, type_: Type, window: Window) -> str:
        others = sorted({text_of_kind(each.kind) for each in profiles_in(self._directory) if window.touches(each)})
        remedy = f"That time has only {', '.join(others)}. Ask for that type" if others else "Ask for another time"
        if type_.kind not in TIME_KINDS and window.overlaps(self._agent.stored_until, time.time()):
            remedy = "That type is stored at the end of each period. Ask then, or for an earlier time"
        return f"There is no profile {window} of the type {type_}. {remedy}."

    def _names(self, type_: Type) -> list[Name]:
        return [each for each in profiles_in(self._directory) if each.kind == type_.kind]


def _all_deleted(window: Window) -> Denial:
    return Denial(404, f"All the files {window} that this link showed have since been deleted. {links.RETENTION}")


def _covered_by(profile: ProfileData) -> Window:
    return Window(profile.start_time / 1e9, (profile.start_time + profile.duration) / 1e9)

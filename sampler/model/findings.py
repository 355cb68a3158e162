"""What a profile's stacks say of the garbage collector, and of how well their native frames were unwound.

These are worked out from the samples, unlike a profile's facts, so they are right for a filtered or merged profile.
"""

from collections import Counter
from typing import NamedTuple

from stillframe.sampler.model.analysis import Function
from stillframe.sampler.model.data import ProfileData
from stillframe.sampler.model.frames import COLLECTING, GENERATED, NATIVE_GAP
from stillframe.sampler.model.native import library_name


class Findings:
    def __init__(self, *pieces: ProfileData) -> None:
        self.total = self.collecting = 0  # in the profile's main value
        self.triggers: Counter[Function] = Counter()  # `collecting`, by the Python function or stand-in that set it off
        self.stacks = self.incomplete = 0  # numbers of samples
        self.ends: Counter[str] = Counter()  # `incomplete`, by the library in which unwinding ended, if that is known
        self.has_native = False
        for piece in pieces:
            self.add(piece)

    def add(self, profile: ProfileData) -> None:
        """Adds another piece of the same profile."""
        main, count = profile.main, profile.count_index
        self.total += profile.total()
        self.stacks += len(profile.totals) if count is None else sum(each[count] for each in profile.totals.values())
        known = profile.strings.numbers
        if COLLECTING not in known and NATIVE_GAP not in known and not profile.has_native:
            return
        states = _states_of(profile)
        for (stack, _), values in profile.totals.items():
            has_native, trigger, end = states[stack]
            self.has_native |= has_native
            if trigger is not None:
                self.collecting += values[main]
                if trigger and not (place := profile.locations[trigger]).native:
                    function = Function(profile.strings[place.function], profile.strings[place.file], None)
                    self.triggers[function] += values[main]
            if end is not None:
                self.incomplete += (samples := 1 if count is None else values[count])
                if end:
                    self.ends[library_name(profile.strings[end])] += samples


class _State(NamedTuple):
    """What a stack has. Each of the last two is None if it has no such frame, and 0 if the answer is not known."""

    has_native: bool = False
    trigger: int | None = None  # the Python line that set off its outermost collection, or else the stack's root
    end: int | None = None  # the string that says where unwinding ended, at its innermost gap


def _states_of(profile: ProfileData) -> list[_State]:
    collecting, gap, generated = (profile.strings.numbers.get(name) for name in (COLLECTING, NATIVE_GAP, GENERATED))
    is_python = [bool(each.file and not each.native) for each in profile.locations]
    states, gaps = [_State()], set()
    for caller, location in profile.stacks[1:]:
        state = states[caller]
        if not is_python[location]:
            function, file, _, _, native = profile.locations[location]
            if caller in gaps and (native or function == generated):
                state = state._replace(end=file or function)
            elif native and not state.has_native:
                state = state._replace(has_native=True)
            elif function == gap:
                state = _State(True, state.trigger, 0)
                gaps.add(len(states))
            elif function == collecting and state.trigger is None:
                root = [0, *profile.locations_of(caller)][-1]
                state = state._replace(trigger=profile.python_location(caller) or root)
        states.append(state)
    return states

"""What a profile's stacks say of the garbage collector, and of how well their native frames were unwound.

These are worked out from the samples, unlike a profile's facts, so they are right for a filtered or merged profile.
"""

from collections import Counter

from stillframe.sampler.model.analysis import Function
from stillframe.sampler.model.data import ProfileData
from stillframe.sampler.model.frames import COLLECTING, GENERATED, NATIVE_GAP
from stillframe.sampler.model.native import library_name


class Findings:
    def __init__(self, *pieces: ProfileData) -> None:
        self.total = self.collecting = 0  # in the profile's main value
        self.triggers: Counter[Function] = Counter()  # `collecting`, by the Python function that set it off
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
            has_native, _, trigger, end = states[stack]
            self.has_native |= has_native
            if trigger is not None:
                self.collecting += values[main]
                if (place := profile.locations[trigger]).file:
                    function = Function(profile.strings[place.function], profile.strings[place.file], None)
                    self.triggers[function] += values[main]
            if end is not None:
                self.incomplete += (samples := 1 if count is None else values[count])
                if end:
                    self.ends[library_name(profile.strings[end])] += samples


def _states_of(profile: ProfileData) -> list[tuple[bool, int, int | None, int | None]]:
    """For each stack: whether it has a native frame or a gap, and its innermost Python location. Then the Python
    location that set off its collection, and the string that says where its innermost gap begins. Each of those two
    is None if the stack has no such frame, and 0 if it is not known."""
    collecting, gap, generated = (profile.strings.numbers.get(name) for name in (COLLECTING, NATIVE_GAP, GENERATED))
    states: list[tuple[bool, int, int | None, int | None]] = [(False, 0, None, None)]
    gaps = set()
    for stack, (caller, location) in enumerate(profile.stacks[1:], 1):
        has_native, python, trigger, end = states[caller]
        function, file, _, _, native = profile.locations[location]
        if native:
            has_native, end = True, file if caller in gaps else end
        elif file:
            python = location
        elif function == collecting and trigger is None:
            trigger = python
        elif function == gap:
            has_native, end = True, 0
            gaps.add(stack)
        elif function == generated and caller in gaps:
            end = function
        states.append((has_native, python, trigger, end))
    return states

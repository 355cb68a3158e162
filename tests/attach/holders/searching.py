"""Searches a target in this process, and reads the result as paths."""

from stillframe import Profile
from stillframe.attach.cpython.runtime import find_runtime
from stillframe.attach.holders.search import Effort
from stillframe.attach.process.procfs import Process
from stillframe.sampler.api.holders import of_process
from stillframe.sampler.model.holders import samples_of, sum_of

# What a heap of many millions of objects gets, for one that a test can afford.
SAMPLING = Effort(cheap=0, scouting=60)


def search(pid, effort=SAMPLING):
    return Profile._of(of_process(find_runtime(Process(pid)), {}, effort))


def paths_in(profile):
    """What each path holds at its end, by its steps with spaces between them."""
    return {" ".join(step.text for step in path): held for path, held in samples_of(profile._data).values()}


def under(profile, start):
    return sum_of(held for path, held in paths_in(profile).items() if f"{path} ".startswith(f"{start} "))

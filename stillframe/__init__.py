"""stillframe: a profiler for running Python programs that says for whom the time was spent.

The names here and the `stillframe` command are the public surface; `attach` and `sampler` are not.
"""

import os as _os
from importlib.util import find_spec as _find_spec

for _name in "attach", "sampler":
    _origin = getattr(_find_spec(_name), "origin", None)
    if _origin and not _os.path.exists(_os.path.join(_os.path.dirname(_origin), "py.typed")):
        raise ImportError(f"{_origin} hides stillframe's own package `{_name}`. Rename it, or move it into a package.")

from attach.dump import Activity
from attach.errors import AccessDenied, AttachError, TargetGone, Unsupported
from attach.events import Frame
from sampler import __version__
from sampler.command import Command
from sampler.errors import ProfileError
from sampler.events.recorder import EventProfile
from sampler.facts import Facts
from sampler.heap import HeapProfiler, LastHeap
from sampler.model import Library, Marker
from sampler.profile import Profile, Sample
from sampler.profiler import Profiler, Statistics
from sampler.recording import Recording
from sampler.strings import StringStore
from sampler.target import Dump, Target

__all__ = [
    "AccessDenied",
    "Activity",
    "AttachError",
    "Command",
    "Dump",
    "EventProfile",
    "Facts",
    "Frame",
    "HeapProfiler",
    "LastHeap",
    "Library",
    "Marker",
    "Profile",
    "ProfileError",
    "Profiler",
    "Recording",
    "Sample",
    "Statistics",
    "StringStore",
    "Target",
    "TargetGone",
    "Unsupported",
    "__version__",
]

"""stillframe: a profiler for running Python programs that says for whom the time was spent.

The names here and the `stillframe` command are the public surface; the packages beneath are not. Each name is imported
when it is first used, so that a command or an application loads only the parts that it needs.
"""

import os as _os
from importlib import import_module
from typing import TYPE_CHECKING

if not _os.path.isdir(f"{__path__[0]}/sampler"):  # this is a checkout's folder, which hides the installed one
    from pkgutil import extend_path

    __path__ = extend_path(__path__, __name__)

from stillframe.sampler import __version__ as __version__

if TYPE_CHECKING:
    from stillframe.attach.cpython.stacks import Frame as Frame
    from stillframe.attach.cpython.stacks import Native as Native
    from stillframe.attach.errors import AccessDenied as AccessDenied
    from stillframe.attach.errors import AttachError as AttachError
    from stillframe.attach.errors import TargetGone as TargetGone
    from stillframe.attach.errors import Unsupported as Unsupported
    from stillframe.attach.process.core.signals import Signal as Signal
    from stillframe.attach.target.dump import Activity as Activity
    from stillframe.sampler.api.core import Core as Core
    from stillframe.sampler.api.event_profile import EventProfile as EventProfile
    from stillframe.sampler.api.heap import HeapProfiler as HeapProfiler
    from stillframe.sampler.api.heap import LastHeap as LastHeap
    from stillframe.sampler.api.holders import find_holders as find_holders
    from stillframe.sampler.api.profile import Profile as Profile
    from stillframe.sampler.api.profile import Sample as Sample
    from stillframe.sampler.api.profiler import Profiler as Profiler
    from stillframe.sampler.api.profiler import Statistics as Statistics
    from stillframe.sampler.api.recording import Recording as Recording
    from stillframe.sampler.api.target import Dump as Dump
    from stillframe.sampler.api.target import Target as Target
    from stillframe.sampler.errors import ProfileError as ProfileError
    from stillframe.sampler.model.data import Library as Library
    from stillframe.sampler.model.data import Marker as Marker
    from stillframe.sampler.model.facts import Facts as Facts
    from stillframe.sampler.model.strings import StringStore as StringStore
    from stillframe.sampler.record.command import Command as Command
else:
    _HOMES = {
        "attach.target.dump": "Activity",
        "attach.errors": "AccessDenied AttachError TargetGone Unsupported",
        "attach.cpython.stacks": "Frame Native",
        "sampler.record.command": "Command",
        "sampler.api.core": "Core",
        "sampler.errors": "ProfileError",
        "sampler.api.event_profile": "EventProfile",
        "sampler.model.facts": "Facts",
        "sampler.api.heap": "HeapProfiler LastHeap",
        "sampler.api.holders": "find_holders",
        "sampler.model.data": "Library Marker",
        "sampler.api.profile": "Profile Sample",
        "sampler.api.profiler": "Profiler Statistics",
        "sampler.api.recording": "Recording",
        "attach.process.core.signals": "Signal",
        "sampler.model.strings": "StringStore",
        "sampler.api.target": "Dump Target",
    }
    _HOME_OF = {name: home for home, names in _HOMES.items() for name in names.split()}
    __all__ = [*_HOME_OF, "__version__"]

    def __getattr__(name):
        if name not in _HOME_OF:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        globals()[name] = getattr(import_module(f"{__name__}.{_HOME_OF[name]}"), name)
        return globals()[name]

    def __dir__():
        return __all__

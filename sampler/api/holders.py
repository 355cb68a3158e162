"""`find_holders`, which says who holds the memory of a running process or of a core file."""

import time
from collections.abc import Iterator

from stillframe.attach.cpython.runtime import Runtime
from stillframe.attach.errors import AccessDenied, AttachError, NotPython, TargetGone, Unsupported
from stillframe.attach.helper.client import Notify
from stillframe.attach.holders.search import Effort, search
from stillframe.attach.process.core.process import CoreProcess
from stillframe.attach.process.procfs import Process
from stillframe.attach.reference.core import runtime_in
from stillframe.attach.target.attaching import attach_to, denied, open_process, python_descendants
from stillframe.sampler.api.core import Core
from stillframe.sampler.api.profile import Profile
from stillframe.sampler.model.data import ProfileData
from stillframe.sampler.model.merging import merge
from stillframe.sampler.record import options
from stillframe.sampler.sources.holders import Footprint, profile_of


def find_holders(
    target: int | Core,
    *,
    subprocesses: bool | None = None,
    on_warning: Notify | None = None,
    on_progress: Notify | None = None,
) -> Profile:
    """A profile whose stacks are paths of references. `target` is a PID or a core file. Nothing is stopped or called.

    Python descendants are included unless `subprocesses` is False. If there are any, or if it is True, each sample has
    the label `pid`.
    """
    warn, progress = options.listeners(on_warning, on_progress)
    started = time.time_ns()
    if isinstance(target, Core):
        return Profile._of(of_core(target._process, warn))
    data = merge(_of_family(open_process(options.checked_pid(target)), subprocesses, warn, progress))
    data.start_time, data.facts = started, data.facts._replace(parts=1)
    return Profile._of(data)


def _of_family(process: Process, subprocesses: bool | None, warn: Notify, progress: Notify) -> Iterator[ProfileData]:
    others = [] if subprocesses is False else [*python_descendants(process.pid)]
    try:
        runtimes = [attach_to(process, nonblocking=True), *others]
    except NotPython:
        if not (runtimes := others):
            raise
    is_labelled, failures = bool(subprocesses or others), 0
    for runtime in runtimes:
        progress(f"Searching process {runtime.process.pid}")
        try:
            yield of_process(runtime, {"pid": str(runtime.process.pid)} if is_labelled else {})
        except (TargetGone, AccessDenied, Unsupported) as error:
            failures += 1
            if runtime.process is process or failures == len(runtimes):
                raise denied(runtime.process.pid) if isinstance(error, AccessDenied) else error from None
            cause = "it has ended" if isinstance(error, TargetGone) else error
            warn(f"process {runtime.process.pid} is left out: {cause}")


def of_process(runtime: Runtime[Process], labels: dict[str, str], effort: Effort = Effort()) -> ProfileData:  # noqa: B008
    process = runtime.process
    found = search(runtime, _footprint(process).anonymous, effort)
    footprint = _footprint(process)
    process.check_alive()
    if process.identity().stack_start != runtime.stack_start:
        raise TargetGone(f"process {process.pid} began another program while it was read. Try again.")
    return profile_of(found, footprint, labels)


def _footprint(process: Process) -> Footprint:
    sizes = process.sizes()
    resident, mapped = sizes.get("VmRSS", 0), sizes.get("RssFile", 0) + sizes.get("RssShmem", 0)
    return Footprint(resident - mapped + sizes.get("VmSwap", 0), resident, sizes.get("VmHWM"), mapped)


def of_core(process: CoreProcess, warn: Notify) -> ProfileData:
    file = process.file
    if file.is_cut_off:
        warn(f"{file.path} is cut off after {file.size:,} of {file.full_size:,} bytes, so holders may be missing")
    if not (runtime := runtime_in(process, lambda _: None)):
        cause = "the part of it that is lost" if file.is_cut_off else "it, or is damaged"
        raise AttachError(
            f"{file.path} has no holders to find: Python's own state is {'not ' * (not file.is_cut_off)}in {cause}. "
            "Take a whole core while the program runs."
        )
    footprint = Footprint(sum(end - start for start, end in process.touched_ranges()))
    return profile_of(search(runtime, footprint.anonymous, Effort()), footprint, {})

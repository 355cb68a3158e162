"""Takes a dump of a core file with the reference reader, and says what stood in the way of a whole one."""

from collections.abc import Sequence

from stillframe.attach.cpython.runtime import Runtime, find_runtime
from stillframe.attach.errors import AttachError, NotPython, NotReady, TornRead, Unsupported
from stillframe.attach.helper.client import Notify
from stillframe.attach.helper.wire import Settings
from stillframe.attach.labels.plans import Plan
from stillframe.attach.process.core.process import CoreProcess
from stillframe.attach.process.view import DELETED
from stillframe.attach.reference.core.bare import BareThreads
from stillframe.attach.reference.core.reader import CoreReader
from stillframe.attach.target.dump import Look, facts_of_imports

_MAX_NAMED = 10


def look(
    process: CoreProcess, plans: Sequence[Plan], settings: Settings, warn: Notify
) -> tuple[Runtime[CoreProcess] | None, Look]:
    """There is no runtime if Python's state is not in the core. The threads are then given without it."""
    file = process.file
    if file.is_cut_off:
        warn(
            f"{file.path} is cut off after {file.size:,} of {file.full_size:,} bytes, so threads, frames, labels and "
            "tasks may be missing. Check `ulimit -c` and the free space where it was written."
        )
    if process.notes.is_damaged:
        warn(f"the notes of {file.path} are damaged, so threads and binaries may be missing")
    if runtime := runtime_in(process, warn):
        for warning in () if file.is_cut_off else runtime.warnings:  # they would blame the build for what is lost
            warn(warning)
        facts = [*vars(runtime.layout).items(), *facts_of_imports(runtime, plans, settings, warn)]
        found = CoreReader(process, facts, plans, settings, warn).look()
    else:
        found = Look([*map(BareThreads(process, settings.native).activity_of, process.notes.registers)], [], [], 0)
    if unusable := process.unusable_files():
        warn(f"this dump lacks what only these files have:{_listed(process, unusable)}")
    return runtime, found


def runtime_in(process: CoreProcess, warn: Notify) -> Runtime[CoreProcess] | None:
    """None, after a warning, if the core can be read but Python's state is not in it."""
    try:
        return find_runtime(process)
    except (Unsupported, TornRead) as error:
        failure = error
    path, program, unusable = process.file.path, process.executable().removesuffix(DELETED), process.unusable_files()
    is_whole = not (process.file.is_cut_off or process.notes.is_damaged)
    # The search for an interpreter has tried every library, but it is nearly always in one of these.
    likely = {name: problem for name, problem in unusable.items() if name == program or "libpython" in name}
    if needed := likely or (unusable if is_whole and isinstance(failure, NotPython) else {}):
        raise AttachError(f"cannot read {path} without the binaries that its process ran:{_listed(process, needed)}")
    if not is_whole:
        warn("Python's own state is in what is lost, so no thread has its Python frames")
    elif isinstance(failure, NotReady):
        warn("Python had not started, had shut down or was damaged, so no thread has Python frames")
    elif not process.notes.files:
        raise AttachError(
            f"{path} does not name its binaries. The kernel leaves that list out if it is very long: raise "
            "kernel.core_file_note_size_limit, or use gcore."
        )
    elif not process.has_essentials:
        raise AttachError(
            f"{path} was written without private memory or ELF headers. Take another, with the default of 0x33 in "
            "/proc/PID/coredump_filter."
        )
    elif isinstance(failure, NotPython):
        raise NotPython(f"{path} is a core of {program}, which is not a Python program. Read it with gdb.")
    elif isinstance(failure, TornRead):
        raise process.file.damaged(f"Python's state at {failure.address:#x} cannot be read")
    else:
        raise Unsupported(str(failure).replace(f"cannot profile process {process.pid}", f"cannot read {path}"))
    return None


def _listed(process: CoreProcess, problems: dict[str, str]) -> str:
    root = (process.sysroot or "").rstrip("/")
    # A path may have a line break, which would pass for one of ours.
    lines = [f"  {root}{name} {problem}".replace("\n", r"\n") for name, problem in problems.items()]
    lines[_MAX_NAMED:] = [f"  and {len(lines) - _MAX_NAMED} more"] * (len(lines) > _MAX_NAMED)
    remedy = (
        "Put the originals there."
        if process.sysroot
        else "Give --sysroot DIR, with the originals at those paths in DIR."
    )
    return "\n".join(["", *lines, remedy])

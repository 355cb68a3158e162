"""What `stillframe doctor --pid` finds out by reading a process and its descendants."""

from stillframe.attach.cpython.runtime import Runtime, find_runtime
from stillframe.attach.errors import AccessDenied, AttachError, NotPython, Unsupported
from stillframe.attach.process import diagnosis
from stillframe.attach.process.diagnosis import Finding
from stillframe.attach.process.family import descendants
from stillframe.attach.process.procfs import Process
from stillframe.attach.target.attaching import attach_to

_MAX_SURVEYED = 4


def _children(process: Process) -> tuple[list[Finding], list[Runtime]]:
    runtimes, others, refusals = [], 0, []
    for pid in descendants(process.pid):
        try:
            runtimes.append(find_runtime(Process(pid)))
        except AccessDenied:
            refusals.append(f"no permission to read process {pid}: see `stillframe doctor --pid {pid}`")
        except AttachError as error:
            others += isinstance(error, NotPython)
            refusals += [str(error)] * (type(error) is Unsupported)
    pids = ", ".join(str(each.process.pid) for each in runtimes[:_MAX_SURVEYED])
    pids += ", ..." if len(runtimes) > _MAX_SURVEYED else ""
    text = f"{len(runtimes)} with Python, which `record` follows ({pids})" if runtimes else "none with Python"
    findings = [Finding("children", "ok", text + f"; {others} without" * bool(others))]
    return findings + [Finding("children", "warning", each) for each in refusals[:_MAX_SURVEYED]], runtimes


def after_attaching(findings: list[Finding], process: Process) -> tuple[list[Finding], list[Runtime]]:
    """Tries to attach. If that works, it overrules the checks that predicted a problem with permissions."""
    of_children, runtimes = _children(process)
    try:
        runtimes.insert(0, attach_to(process, nonblocking=True))
        last = Finding("version", "ok", runtimes[0].description)
    except Unsupported as error:
        last = Finding("version", "problem", str(error))
        if isinstance(error, NotPython) and runtimes:
            last = Finding("version", "ok", f"it is not Python itself, and has started {runtimes[0].description}")
    except AccessDenied:
        causes = [cause for cause in diagnosis.obstacles_to_reading(process.pid) if cause not in findings]
        return [*findings, *causes, Finding("version", "problem", "unknown, as the process may not be read")], []
    # A server's master may run as another user than its workers, so the worst finding counts.
    of_sleepers = [diagnosis.check_sleepers(each.process) for each in runtimes[:_MAX_SURVEYED]]
    worst = sorted(of_sleepers, key=lambda each: each.verdict == "ok")[:1]
    waived = Finding("", "ok", "does not keep us from this process")
    return [
        waived._replace(check=each.check) if each.verdict == "problem" and each.check in ("Yama", "user") else each
        for each in (*findings, *worst, last, *of_children)
    ], runtimes

"""`stillframe doctor`"""

import os
import re
import shlex
from argparse import Namespace
from collections.abc import Iterator

from attach import diagnosis
from attach.diagnosis import Finding
from attach.errors import AccessDenied, Unsupported
from attach.helper import PROGRAM
from attach.layout import supported_versions
from attach.procfs import Process
from attach.runtime import Runtime
from attach.survey import survey
from attach.target import attach_to, open_process
from sampler.text import printable


def run(arguments: Namespace) -> int:
    process = open_process(arguments.pid) if arguments.pid else None
    runtime = None
    findings = [_engine(), *diagnosis.check_all(process)]
    if process:
        findings, runtime = _with_trial(findings, process)
    else:
        findings.append(Finding("version", "ok", f"can read CPython {', '.join(supported_versions())}"))
    for finding in findings:
        text, *more = finding.text.split("\n")
        print(printable(f"{finding.verdict:<8} {finding.check:<13} {text}"))
        for line in (*more, *finding.fixes):
            print(printable(f"{'':<25}{line.strip()}"))
    if runtime:
        print("\n".join(map(printable, _label_sources(runtime))))
    return int(any(finding.verdict == "problem" for finding in findings))


def _engine() -> Finding:
    if os.access(PROGRAM, os.X_OK):
        return Finding("engine", "ok", "C")
    fix = "install stillframe from a wheel, or with a C compiler present"
    return Finding("engine", "warning", "the C engine is not built, so the much slower Python engine is used", (fix,))


def _with_trial(findings: list[Finding], process: Process) -> tuple[list[Finding], Runtime | None]:
    """What happens when we try has the last word."""
    runtime = None
    try:
        runtime = attach_to(process, nonblocking=True)
        last = Finding("version", "ok", runtime.description)
    except Unsupported as error:
        last = Finding("version", "problem", str(error))
    except AccessDenied:
        causes = [cause for cause in diagnosis.obstacles_to_reading(process.pid) if cause not in findings]
        return [*findings, *causes, Finding("version", "problem", "unknown, as the process may not be read")], None
    waived = Finding("", "ok", "does not keep us from this process")
    return [
        waived._replace(check=each.check) if each.verdict == "problem" and each.check in ("Yama", "user") else each
        for each in (*findings, last)
    ], runtime


def _label_sources(runtime: Runtime) -> Iterator[str]:
    libraries, variables = survey(runtime)
    yield from ("", "Libraries that give labels by themselves:" + " none" * (not libraries))
    for name, labels in libraries.items():
        yield f"  {name}: {', '.join(labels)}"
    yield from ("", "Context variables that are set just now:" + " none" * (not variables))
    for name, (kind, paths) in sorted(variables.items()):
        yield f"  {name} ({kind})" + ": read by itself" * (name == "profile_labels")
        for path in paths if name != "profile_labels" else ():
            key = re.sub(r"\W", "_", path.rpartition(".")[2].removeprefix("structlog_"))
            yield f"      --label {shlex.quote(f'{key}={path}')}"

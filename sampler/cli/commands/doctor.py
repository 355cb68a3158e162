"""`stillframe doctor`: checks whether attaching can work, and which labels come."""

import sys
from argparse import Namespace

from stillframe.attach.cpython.layout import supported_versions
from stillframe.attach.cpython.runtime import Runtime
from stillframe.attach.errors import AttachError
from stillframe.attach.helper.client import PROGRAM
from stillframe.attach.process import diagnosis
from stillframe.attach.process.diagnosis import Finding
from stillframe.attach.target.attaching import open_process
from stillframe.sampler.cli.steps.examination import after_attaching
from stillframe.sampler.model.text import printable


def run(arguments: Namespace) -> int:
    process = open_process(arguments.pid) if arguments.pid else None
    runtimes: list[Runtime] = []
    findings = [*diagnosis.check_all(process), diagnosis.try_a_stop(PROGRAM), diagnosis.check_scheduler()]
    if process:
        findings, runtimes = after_attaching(findings, process)
    else:
        findings.append(Finding("version", "ok", f"can read CPython {', '.join(supported_versions())}"))
    for finding in findings:
        text, *more = finding.text.split("\n")
        print(printable(f"{finding.verdict:<8} {finding.check:<13} {text}"))
        for line in (*more, *finding.fixes):
            print(printable(f"{'':<25}{line.strip()}"))
    has_problem = any(finding.verdict == "problem" for finding in findings)
    if process and runtimes:
        _say_which_labels_come(process.pid, runtimes, arguments, may_stop=not has_problem)
    elif not process and (arguments.labels or arguments.label_files):
        print("\nThe paths for labels are well formed. Give --pid to try them on a program.")
    return int(has_problem)


def _say_which_labels_come(pid: int, runtimes: list[Runtime], arguments: Namespace, may_stop: bool) -> None:
    from stillframe.sampler.cli.steps.label_report import lines_of
    from stillframe.sampler.cli.steps.label_trial import try_labels

    sys.stdout.flush()  # the findings need not wait for the trial
    try:
        lines = [*lines_of(try_labels(pid, runtimes, arguments, may_stop))]
    except AttachError as error:
        lines = ["", f"Labels could not be tried: {error}"]
    print("\n".join(map(printable, lines)))

"""`stillframe doctor`: checks whether attaching can work, and lists what could give labels."""

from argparse import Namespace

from stillframe.attach.cpython.layout import supported_versions
from stillframe.attach.cpython.runtime import Runtime
from stillframe.attach.helper.client import PROGRAM
from stillframe.attach.process import diagnosis
from stillframe.attach.process.diagnosis import Finding
from stillframe.attach.target.attaching import open_process
from stillframe.sampler.cli.steps.examination import after_attaching, label_sources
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
    if runtimes:
        print("\n".join(map(printable, label_sources(runtimes))))
    return int(any(finding.verdict == "problem" for finding in findings))

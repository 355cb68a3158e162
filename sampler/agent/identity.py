"""The labels that say where a process runs: service, host, pod and container."""

import os
import re
from collections.abc import Mapping
from contextlib import suppress
from urllib.parse import unquote

import psutil

from stillframe.attach.errors import AttachError
from stillframe.attach.process.environ import environment_of
from stillframe.attach.process.procfs import Process
from stillframe.sampler.agent.programs import program_of

_MAX_ANCESTORS = 4


def labels_of(pid: int, given: Mapping[str, str | None]) -> dict[str, str]:
    """Fills in the labels that are not `given`, and leaves out those that cannot be found."""
    host = os.uname().nodename
    found = {
        "service": given["service"] or _service(pid),
        "host": given["host"] or host,
        "pod": given["pod"] or ("KUBERNETES_SERVICE_HOST" in os.environ and host),
        "container": given["container"] or _container(pid),
    }
    return {key: value for key, value in found.items() if value}


def _service(pid: int) -> str:
    environment = {}
    with suppress(AttachError):
        environment = environment_of(Process(pid))
    return _configured(environment) or _by_command_line(pid, environment)


def _configured(environment: Mapping[str, str]) -> str:
    pairs = (each.partition("=") for each in environment.get("OTEL_RESOURCE_ATTRIBUTES", "").split(","))
    attributes = {key.strip(): unquote(value.strip()) for key, _, value in pairs}
    return environment.get("OTEL_SERVICE_NAME", "").strip() or attributes.get("service.name", "")


def _by_command_line(pid: int, environment: Mapping[str, str]) -> str:
    """Names the program that a process runs. A worker is named after its parent if it runs `python -c`, as those of
    multiprocessing do, or if its title gives only the name of its server."""
    name = "python"
    with suppress(psutil.Error):
        process = psutil.Process(pid)
        for each in (process, *process.parents()[:_MAX_ANCESTORS]):
            program = program_of(each.cmdline(), environment)
            if not program.name:
                continue
            is_foreign = each is not process and each.exe() != process.exe()
            if is_foreign or (name != "python" and not program.server):  # this ancestor only launched the server
                break
            name = program.name
            if name != program.server:
                break
    return name


def _container(pid: int) -> str:
    with suppress(OSError), open(f"/proc/{pid}/cgroup", errors="replace") as file:
        return "".join(re.findall(r"[0-9a-f]{64}", file.read())[-1:])[:12]
    return ""

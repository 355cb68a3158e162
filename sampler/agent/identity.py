"""The labels that say where a process runs: service, host, pod and container."""

import os
import re
from collections.abc import Mapping
from contextlib import suppress
from itertools import pairwise

import psutil

_TAKE_A_VALUE = ("-W", "-X", "--check-hash-based-pycs")
_MAX_ANCESTORS = 4


def labels_of(pid: int, given: Mapping[str, str | None]) -> dict[str, str]:
    """What is not given is found out, as far as it can be."""
    host = os.uname().nodename
    found = {
        "service": given["service"] or _service(pid),
        "host": given["host"] or host,
        "pod": given["pod"] or ("KUBERNETES_SERVICE_HOST" in os.environ and host),
        "container": given["container"] or _container(pid),
    }
    return {key: value for key, value in found.items() if value}


def _service(pid: int) -> str:
    """A worker that runs `python -c`, as multiprocessing's do, is named after its parent."""
    with suppress(psutil.Error):
        process = psutil.Process(pid)
        with suppress(psutil.AccessDenied):
            if name := process.environ().get("OTEL_SERVICE_NAME"):
                return name
        for each in (process, *process.parents()[:_MAX_ANCESTORS]):
            if name := _program(each.cmdline()):
                return name if each is process or each.exe() == process.exe() else "python"
    return "python"


def _program(words: list[str]) -> str:
    """The script or module, never its arguments: they may be secrets."""
    if words and not os.path.basename(words[0]).startswith("python"):
        return os.path.basename(re.split(r"[\s:]", words[0])[0])
    for before, word in pairwise(words):
        if re.match(r"-[a-zA-Z]*c$|-c|-$", word):
            break
        if not word.startswith("-") and before not in _TAKE_A_VALUE:
            return os.path.basename(word.rstrip("/")).removesuffix(".py")
        if word.startswith("-m") and word[2:]:
            return word[2:]
    return ""


def _container(pid: int) -> str:
    with suppress(OSError), open(f"/proc/{pid}/cgroup", errors="replace") as file:
        return "".join(re.findall(r"[0-9a-f]{64}", file.read())[-1:])[:12]
    return ""

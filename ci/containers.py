"""Real containers under runc, on a read-only view of this machine's programs: no image registry is needed."""

import json
import os
import shutil
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

ROOT = Path(__file__).parents[1]


def prepare(
    directory: Path,
    command: Sequence[object],
    uid: int,
    capabilities: Sequence[str] = (),
    beside: int | None = None,
    environment: Mapping[str, str] | None = None,
    volumes: Mapping[str, Path] | None = None,
) -> list[str]:
    """The words that run it. It shares the PID and network namespaces of the process `beside`, as in a pod."""
    (directory / "rootfs").mkdir(parents=True)
    shared = {"/usr", "/lib", "/lib64", "/bin", sys.base_prefix, sys.prefix, str(ROOT)}
    mounts: list[object] = [
        {"destination": path, "source": path, "options": ["rbind", "ro"]} for path in sorted(shared)
    ]
    mounts += [{"destination": at, "source": str(path), "options": ["bind"]} for at, path in (volumes or {}).items()]
    mounts += [{"destination": at, "type": kind, "source": kind} for at, kind in (("/proc", "proc"), ("/dev", "tmpfs"))]
    namespaces = [
        {"type": kind, **({"path": f"/proc/{beside}/ns/{file}"} if beside else {})}
        for kind, file in (("pid", "pid"), ("network", "net"))
    ]
    spec = {
        "ociVersion": "1.0.2",
        "root": {"path": "rootfs", "readonly": True},
        "mounts": mounts,
        "process": {
            "args": [str(word) for word in command],
            "cwd": "/",
            "env": [f"{key}={value}" for key, value in {"PATH": "/usr/bin", **(environment or {})}.items()],
            "user": {"uid": uid, "gid": uid},
            "noNewPrivileges": True,
            "capabilities": dict.fromkeys(["bounding", "effective", "permitted"], capabilities),
        },
        "linux": {"namespaces": [{"type": "mount"}, *namespaces]},
    }
    (directory / "config.json").write_text(json.dumps(spec))
    runc = shutil.which("runc", path=f"{os.environ['PATH']}:/usr/sbin:/sbin") or "runc"
    name = f"stillframe-test-{os.getpid()}-{directory.name}"
    return [runc, "--root", str(directory / "state"), "run", "--bundle", str(directory), name]

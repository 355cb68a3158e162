"""Runs the example shop and each sidecar of docs/deploy/ as real containers. It needs root and runc.

python -m ci.try_sidecar
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil
import yaml

from ci.containers import ROOT, prepare
from stillframe import Profile

EXAMPLES = ROOT / "docs/examples"


YAMA = Path("/proc/sys/kernel/yama/ptrace_scope")


def main(scratch: Path, manifest: str) -> None:
    pod = yaml.safe_load((ROOT / "docs/deploy" / manifest).read_text())["spec"]["template"]["spec"]
    (sidecar,) = pod["initContainers"]
    shop_uid = pod.get("securityContext", {}).get("runAsUser", 1000)
    uid = sidecar["securityContext"].get("runAsUser", shop_uid)
    environment = {each["name"]: each.get("value", "from-the-cluster") for each in sidecar["env"]}
    environment["PYTHONPATH"] = str(ROOT)
    capabilities = [f"CAP_{each}" for each in sidecar["securityContext"]["capabilities"].get("add", [])]
    if not capabilities and YAMA.exists() and int(YAMA.read_text()):
        print(f"{manifest} is not run, as Yama forbids tracing without a capability on this machine.")
        return
    (store := scratch / "store").mkdir()
    store.chmod(0o777)  # as an emptyDir is

    script = 'python3 "$0/load.py" 8000 60 & exec python3 "$0/shop.py" 8000'
    words = prepare(scratch / "shop", ["sh", "-c", script, EXAMPLES], shop_uid)
    with subprocess.Popen(words, stdout=subprocess.PIPE) as application:
        assert application.stdout and application.stdout.readline(), "the shop did not start"
        shop = psutil.Process(application.pid).children()[0]
        try:
            command = [sys.executable, "-m", "stillframe", *sidecar["args"], "--period", "1s"]
            volumes = {sidecar["volumeMounts"][0]["mountPath"]: store}
            words = prepare(scratch / "agent", command, uid, capabilities, shop.pid, environment, volumes)
            with subprocess.Popen(words) as agent:
                patience = time.monotonic() + 60
                while len([*store.glob("*.pb.gz")]) < 2 and agent.poll() is None and time.monotonic() < patience:
                    time.sleep(0.1)
                agent.terminate()
        finally:
            shop.kill()
    assert agent.returncode == 0, "the agent failed"
    first, *others = map(Profile.load, store.glob("*.pb.gz"))
    profile = first.merge(*others).filter(service="shop", container="shop", pod="from-the-cluster")
    assert {"/checkout", "/search"} <= profile.group_by("endpoint").keys(), "the profile lacks the shop's endpoints"
    print(f"{manifest} stored {profile.total / 1e9:.1f} s of the shop's CPU time.")


for name in "sidecar.yaml", "sidecar-restricted.yaml":
    with tempfile.TemporaryDirectory() as directory:
        main(Path(directory), name)

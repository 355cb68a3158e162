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
ADDRESS = "127.0.0.1:8000"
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

    def run_agent(name: str, beside: int, *flags: str) -> Profile:
        (store := scratch / f"{name}-store").mkdir()
        store.chmod(0o777)  # as an emptyDir is
        command = [sys.executable, "-m", "stillframe", *sidecar["args"], "--period", "1s", *flags]
        volumes = {sidecar["volumeMounts"][0]["mountPath"]: store}
        with subprocess.Popen(
            prepare(scratch / name, command, uid, capabilities, beside, environment, volumes)
        ) as agent:
            patience = time.monotonic() + 60
            while len([*store.glob("*.pb.gz")]) < 2 and agent.poll() is None and time.monotonic() < patience:
                time.sleep(0.1)
            agent.terminate()
        assert agent.returncode == 0, "the agent failed"
        first, *others = map(Profile.load, store.glob("*.pb.gz"))
        return first.merge(*others).filter(container="shop", pod="from-the-cluster")

    script = 'python3 "$0/load.py" 8000 120 & exec python3 "$0/shop.py" 8000'
    words = prepare(scratch / "shop", ["sh", "-c", script, EXAMPLES], shop_uid)
    with subprocess.Popen(words, stdout=subprocess.PIPE) as application:
        assert application.stdout and application.stdout.readline(), "the shop did not start"
        shop = psutil.Process(application.pid).children()[0]
        try:
            cpu, wall = run_agent("cpu", shop.pid).filter(service="shop"), run_agent("wall", shop.pid, "--trigger-hang")
        finally:
            shop.kill()
    assert {"/checkout", "/search"} <= cpu.group_by("endpoint").keys(), "the profile lacks the shop's endpoints"
    waiting = wall.filter(waits_for="socket", waits_on=ADDRESS).total
    assert waiting and wall.filter(waits_for="work").total, "the profile lacks the client's waits or the shop's"
    print(f"{manifest} stored {cpu.total / 1e9:.1f} s of the shop's CPU time.")
    print(f"{manifest} saw its client wait {waiting / 1e9:.1f} s for {ADDRESS}.")


for name in "sidecar.yaml", "sidecar-restricted.yaml":
    with tempfile.TemporaryDirectory() as directory:
        main(Path(directory), name)

"""Runs the example shop and docs/deploy/sidecar.yaml's agent as two real containers. It needs root and runc.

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


def main(scratch: Path) -> None:
    (deployment,) = (each for each in yaml.safe_load_all((ROOT / "docs/deploy/sidecar.yaml").read_text()))
    (sidecar,) = deployment["spec"]["template"]["spec"]["initContainers"]
    environment = {each["name"]: each.get("value", "from-the-cluster") for each in sidecar["env"]}
    capabilities = [f"CAP_{each}" for each in sidecar["securityContext"]["capabilities"]["add"]]
    (store := scratch / "store").mkdir()

    script = 'python3 "$0/load.py" 8000 60 & exec python3 "$0/shop.py" 8000'
    words = prepare(scratch / "shop", ["sh", "-c", script, EXAMPLES], uid=1000)
    with subprocess.Popen(words, stdout=subprocess.PIPE) as application:
        assert application.stdout and application.stdout.readline(), "the shop did not start"
        shop = psutil.Process(application.pid).children()[0]
        try:
            command = [sys.executable, "-m", "stillframe", *sidecar["args"], "--period", "1s"]
            volumes = {sidecar["volumeMounts"][0]["mountPath"]: store}
            words = prepare(scratch / "agent", command, 0, capabilities, shop.pid, environment, volumes)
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
    print(f"The sidecar stored {profile.total / 1e9:.1f} s of the shop's CPU time.")


with tempfile.TemporaryDirectory() as directory:
    main(Path(directory))

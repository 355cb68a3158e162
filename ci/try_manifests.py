"""Has a real kube-apiserver, with etcd, accept the manifests of docs/deploy/ and the `kubectl debug` recipe,
and checks which of them Pod Security admits.

    python -m ci.try_manifests

There is no kubelet, so no pod runs: ci/try_sidecar.py shows that part.
"""

import json
import os
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import yaml

from ci import programs

DEPLOY = Path(__file__).parents[1] / "docs/deploy"


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def pod_of(manifest: str) -> str:
    """Pod Security only warns of a Deployment or a CronJob. It is their pods that it refuses."""
    spec = next(yaml.safe_load_all((DEPLOY / manifest).read_text()))["spec"]
    template = (spec["jobTemplate"]["spec"] if "jobTemplate" in spec else spec)["template"]
    return json.dumps({**template, "apiVersion": "v1", "kind": "Pod", "metadata": {"name": "shop"}})


def main(programs_at: Path, scratch: Path, stack: ExitStack) -> None:
    def start(program: str, *flags: str) -> subprocess.Popen[bytes]:
        process = stack.enter_context(subprocess.Popen([programs_at / program, *flags], cwd=scratch, stderr=log))
        stack.callback(process.kill)
        return process

    def kubectl(*words: object, check: bool = True, refusal: str = "", given: str = "") -> str:
        access = (
            f"--server=https://127.0.0.1:{port}",
            f"--token={token}",
            f"--certificate-authority={scratch}/apiserver.crt",
        )
        command = [str(each) for each in (programs_at / "kubectl", *access, f"--cache-dir={scratch}/cache", *words)]
        done = subprocess.run(command, input=given, capture_output=True, text=True, env={"KUBECONFIG": os.devnull})
        if refusal:
            assert done.returncode and "violates PodSecurity" in done.stderr and refusal in done.stderr, done
        elif check and done.returncode:
            sys.exit(done.stderr)
        return done.stdout

    log = stack.enter_context((scratch / "log").open("wb"))
    port, token = free_port(), os.urandom(16).hex()
    etcd, peer = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
    (scratch / "tokens").write_text(f"{token},admin,1,system:masters\n")
    subprocess.run(["openssl", "genrsa", "-out", scratch / "key", "2048"], check=True, capture_output=True)
    start(
        "etcd",
        *(f"--listen-client-urls={etcd}", f"--advertise-client-urls={etcd}", f"--listen-peer-urls={peer}"),
        *(f"--initial-advertise-peer-urls={peer}", f"--initial-cluster=default={peer}"),
    )
    server = start(
        "kube-apiserver",
        *(f"--etcd-servers={etcd}", f"--secure-port={port}", "--bind-address=127.0.0.1", "--cert-dir=."),
        *("--advertise-address=127.0.0.1", "--endpoint-reconciler-type=none", "--token-auth-file=tokens"),
        *("--service-account-key-file=key", "--service-account-signing-key-file=key", "--service-account-issuer=test"),
        "--service-cluster-ip-range=10.0.0.0/24",
    )
    patience = time.monotonic() + 120
    while not kubectl("get", "namespace", "default", check=False):
        if server.poll() is not None or time.monotonic() > patience:
            sys.exit((scratch / "log").read_text()[-3000:])
        time.sleep(0.5)

    print(kubectl("apply", "--validate=strict", "-f", DEPLOY / "sidecar.yaml", "-f", DEPLOY / "cronjob.yaml"), end="")
    kubectl("create", "serviceaccount", "default")
    kubectl("run", "shop", "--image=shop")
    recipe = next(
        line for line in (DEPLOY.parent / "deploy.md").read_text().splitlines() if line.startswith("kubectl debug")
    )
    debug = recipe.replace("POD", "shop").replace(" -it", "").replace("docs/deploy", str(DEPLOY)).split()[1:]
    kubectl(*debug)
    (debugger,) = json.loads(kubectl("get", "pod", "shop", "-o", "json"))["spec"]["ephemeralContainers"]
    assert debugger["securityContext"]["capabilities"]["add"] == ["SYS_PTRACE", "DAC_READ_SEARCH"]
    assert debugger["targetContainerName"]
    print("pod/shop has the debug container")

    for level in "baseline", "restricted":
        labels = {"pod-security.kubernetes.io/enforce": level}
        namespace = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": level, "labels": labels}}
        account = {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "default", "namespace": level}}
        kubectl("create", "-f-", given=yaml.safe_dump_all([namespace, account]))
        create = "create", "--validate=strict", "-n", level, "-f-"
        kubectl(*create, given=pod_of("sidecar.yaml"), refusal="SYS_PTRACE")
        kubectl(*create, given=pod_of("cronjob.yaml"), refusal="hostPID")
        kubectl(*create, given=pod_of("sidecar-restricted.yaml"))
        kubectl("-n", level, *debug, refusal="SYS_PTRACE")
        print(f"{level} admits sidecar-restricted.yaml, and refuses sidecar.yaml, cronjob.yaml and the debug container")
    kubectl("apply", "--validate=strict", "--warnings-as-errors", "-n", level, "-f", DEPLOY / "sidecar-restricted.yaml")


with tempfile.TemporaryDirectory() as directory, ExitStack() as running:
    main(programs.kubernetes() or sys.exit("kube-apiserver is missing. Run ci/programs.py."), Path(directory), running)

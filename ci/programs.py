"""The interpreters and other programs that the tests and the benchmark run.

`python ci/programs.py` installs those that are missing, from conda-forge (through micromamba), PyPI and npm.
"""

import hashlib
import os
import shutil
import subprocess
import sys
import zipfile
from functools import cache
from pathlib import Path

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "stillframe"
PYENV = Path(os.environ.get("PYENV_ROOT") or Path.home() / ".pyenv") / "versions"

# One row for each target. pyenv's builds have a shared libpython, and conda-forge's a static one.
SERIES = {
    "3.9": "python=3.9",
    "3.10": "python=3.10",
    "3.11": "python=3.11",
    "3.12": "python=3.12",
    "3.13": "python=3.13.*=*_cp313",
    "3.14": "python=3.14.*=*_cp314",
    "3.15": "python=3.15",
    "3.13t": "python=3.13.*=*_cp313t",
    "3.14t": "python=3.14.*=*_cp314t",
}
TARGETS = [*SERIES, "debian"]
GEVENT_SERIES = [name for name in SERIES if not name.endswith("t")]
FRAMEWORKS = Path(__file__).with_name("frameworks.txt").read_text()
NEWER_ANYIO = "anyio==4.17.0"
DATA_LIBRARIES = "lxml\nmemray\npandas\npyarrow"
BENCHMARKED = (Path(__file__).parent / "bench/programs.txt").read_text()
PEERS = CACHE / "peers"
PEER_PACKAGES = "py-spy>=0.4,<0.5\naustin-python\npystack\nmemray"
VIEWERS = "speedscope@1.25 @firefox-devtools/profiler-cli@0.10"
BUSY = Path(__file__).resolve().parents[1] / "tests/targets/busy.py"
PACKERS = {
    "nuitka": "nuitka --quiet --remove-output --nofollow-imports --output-filename=busy",
    "pyinstaller": "PyInstaller --onefile --log-level=ERROR --distpath=.",
}
# Versions that must be refused.
TOO_OLD = {"3.8": "python=3.8"}


@cache
def python(name: str) -> str | None:
    """The path of a target interpreter, or None if it is not installed."""
    candidates = {
        "debian": [Path("/usr/bin/python3")],
        "musl": [CACHE / "pythons/musl/bin/python3"],
    }.get(name) or [CACHE / "pythons" / name / "bin/python", *sorted(PYENV.glob(f"{name}.*[0-9]/bin/python"))]
    return next((str(path) for path in candidates if path.exists()), None)


def go() -> str | None:
    return shutil.which("go", path=CACHE / "go/bin") or shutil.which("go")


def kubernetes() -> Path | None:
    """The directory that has kube-apiserver, kubectl and etcd."""
    return CACHE / "kubernetes/bin" if (CACHE / "kubernetes/bin/etcd").exists() else None


def node() -> str | None:
    return shutil.which("node", path=CACHE / "node/bin")


def viewers() -> Path | None:
    """The directory of npm packages that has speedscope and Firefox Profiler's command line."""
    return CACHE / "viewers/node_modules" if _installed(CACHE / "viewers", VIEWERS) else None


def peers() -> bool:
    """Whether the other profilers are in PEERS."""
    return _installed(PEERS, PEER_PACKAGES) and (PEERS / "austin").exists()


def _installed(prefix: Path, requirements: str) -> bool:
    stamp = prefix / "requirements.txt"
    return stamp.exists() and stamp.read_text() == requirements


def frameworks() -> str | None:
    """An interpreter that has the libraries of ci/frameworks.txt."""
    return str(CACHE / "frameworks/bin/python") if _installed(CACHE / "frameworks", FRAMEWORKS) else None


def for_data() -> str | None:
    """An interpreter that has pandas, Arrow and lxml, and Memray to compare their heap profiles with."""
    return str(CACHE / "data/bin/python") if _installed(CACHE / "data", DATA_LIBRARIES) else None


def newer_anyio() -> str | None:
    """A directory to put on the path of that interpreter. Its AnyIO hands work to threads in another way."""
    return str(CACHE / "anyio") if _installed(CACHE / "anyio", NEWER_ANYIO) else None


def with_gevent(name: str) -> str | None:
    """That target interpreter, with the newest gevent that it can run."""
    return str(CACHE / "gevent" / name / "bin/python") if _installed(CACHE / "gevent" / name, "gevent") else None


def for_benchmark(name: str) -> str:
    """That target interpreter, with the libraries of the benchmark's real programs. They are installed at first use."""
    if not _installed(prefix := CACHE / "benchmark" / name, BENCHMARKED):
        _make_environment(prefix, python(name), BENCHMARKED)
    return str(prefix / "bin/python")


def packed(packer: str) -> Path | None:
    """tests/targets/busy.py, as one of PACKERS makes a program of it."""
    return (
        CACHE / packer / "busy"
        if _installed(CACHE / packer, _packed_from(packer)) and (CACHE / packer / "busy").exists()
        else None
    )


def _packed_from(packer: str) -> str:
    return f"{packer}  # for {hashlib.sha256(BUSY.read_bytes()).hexdigest()}"


def _pack(packer: str) -> None:
    _make_environment(prefix := CACHE / packer, python("3.11"), _packed_from(packer))
    subprocess.run([prefix / "bin/python", "-m", *PACKERS[packer].split(), BUSY], cwd=prefix, check=True)


def _make_environment(prefix: Path, base: str | None, requirements: str) -> None:
    print(f"making {prefix}", flush=True)
    subprocess.run([str(base), "-m", "venv", "--clear", prefix], check=True)
    wanted = prefix / "wanted.txt"
    wanted.write_text(requirements)
    subprocess.run([prefix / "bin/pip", "install", "--quiet", "--prefer-binary", "-r", wanted], check=True)
    wanted.rename(prefix / "requirements.txt")


def _install(prefix: Path, package: str, *more: str) -> None:
    if not shutil.which("micromamba"):
        sys.exit(f"{package} is missing. Install micromamba, so that it can be fetched from conda-forge.")
    print(f"installing {package} into {prefix}", flush=True)
    subprocess.run(["micromamba", "create", "-qy", "-p", prefix, "-c", "conda-forge", package, *more], check=True)


def _install_viewers(prefix: Path) -> None:
    print(f"installing {VIEWERS} into {prefix}", flush=True)
    environment = {**os.environ, "PATH": f"{CACHE}/node/bin:{os.environ['PATH']}"}
    command = ["npm", "install", "--silent", "--no-package-lock", "--prefix", prefix, *VIEWERS.split()]
    subprocess.run(command, env=environment, check=True)
    (prefix / "requirements.txt").write_text(VIEWERS)


def _install_peers() -> None:
    _make_environment(PEERS, python("3.13"), PEER_PACKAGES)
    # Austin's manylinux build needs a newer glibc than Debian 12's; this one needs Debian's `musl`.
    platforms = ["--platform=musllinux_1_1_x86_64", "--platform=musllinux_1_2_x86_64"]
    download = [PEERS / "bin/pip", "download", "--quiet", "--no-deps", *platforms, "-d", PEERS, "austin-dist>=4,<5"]
    subprocess.run(download, check=True)
    with zipfile.ZipFile(next(PEERS.glob("austin_dist*.whl"))) as wheel:
        (PEERS / "austin").write_bytes(wheel.read(next(name for name in wheel.namelist() if name.endswith("/austin"))))
    (PEERS / "austin").chmod(0o755)


def main() -> None:
    for name, package in (SERIES | TOO_OLD).items():
        if not python(name):
            _install(CACHE / "pythons" / name, package)
    if not go():
        _install(CACHE / "go", "go-nocgo")
    if not kubernetes():
        _install(CACHE / "kubernetes", "kubernetes-server", "kubernetes-client", "etcd")
    if not node():
        _install(CACHE / "node", "nodejs>=24")
    if not viewers():
        _install_viewers(CACHE / "viewers")
    python.cache_clear()
    if not peers():
        _install_peers()
    if not frameworks():
        _make_environment(CACHE / "frameworks", python("3.12"), FRAMEWORKS)
    if not for_data():
        _make_environment(CACHE / "data", python("3.13"), DATA_LIBRARIES)
    if not newer_anyio():
        install = [str(frameworks()), "-m", "pip", "install", "--quiet", "--no-deps", "--upgrade", NEWER_ANYIO]
        subprocess.run([*install, "--target", CACHE / "anyio"], check=True)
        (CACHE / "anyio/requirements.txt").write_text(NEWER_ANYIO)
    for packer in PACKERS:
        if not packed(packer):
            _pack(packer)
    subprocess.run([str(go()), "tool", "-n", "pprof"], check=True, stdout=subprocess.DEVNULL)  # built at its first use
    for name in GEVENT_SERIES:
        if not with_gevent(name):
            _make_environment(CACHE / "gevent" / name, python(name), "gevent")


if __name__ == "__main__":
    main()

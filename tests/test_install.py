"""Each way to install gives a working stillframe outside the checkout."""

import os
import re
import shutil
import subprocess
import sys
import sysconfig

import pytest

from tests.harness import ROOT, Recorded, everyday, interpreter, tool


def run(*command, **options):
    done = subprocess.run([str(word) for word in command], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


@pytest.fixture(scope="module")
def checkout(tmp_path_factory):
    """A repository of the files as they are now, committed or not."""
    copy, git = tmp_path_factory.mktemp("checkout"), tool("git")
    for name in run(git, "ls-files", "--cached", "--others", "--exclude-standard", cwd=ROOT).stdout.splitlines():
        if (ROOT / name).exists():
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, copy / name)
    for words in ["init"], ["add", "."], ["-c", "user.name=test", "-c", "user.email=test@localhost", "commit", "-m."]:
        run(git, *words, cwd=copy)
    return copy


@pytest.fixture(scope="module")
def built(checkout, tmp_path_factory):
    out = tmp_path_factory.mktemp("dist")
    path = f"{os.path.dirname(sys.executable)}:{os.environ['PATH']}"
    run(checkout / "ci/build-wheel", out, env={**os.environ, "PATH": path})
    return {"wheel": next(out.glob("*-py3-none-manylinux*.whl")), "sdist": next(out.glob("*.tar.gz"))}


def install(source, host, where, compiler):
    run(interpreter(host), "-m", "venv", where)
    pip = [where / "bin/pip", "install", "--no-compile", source]
    return subprocess.run(pip, capture_output=True, text=True, env={**os.environ, "CC": compiler})


def installed_names(venv):
    (listing,) = venv.glob("lib/*/site-packages/stillframe-*.dist-info/RECORD")
    return {line.split("/")[0] for line in listing.read_text().splitlines()} - {listing.parent.name, ".."}


def test_an_install_with_no_compiler_fails_with_the_remedy(checkout, tmp_path):
    pip = [sys.executable, "-m", "pip", "install", "--no-deps", "--target", tmp_path / "site"]
    source, environment = shutil.copytree(checkout, tmp_path / "source"), {**os.environ, "CC": "no-such-compiler"}
    done = subprocess.run([*pip, source], capture_output=True, text=True, env=environment)
    assert done.returncode and "Install a C compiler" in done.stdout + done.stderr
    assert not (tmp_path / "site/stillframe").exists()


@pytest.mark.parametrize(
    ("source", "host"), [("wheel", "3.15"), everyday("sdist", "3.13", when=False), everyday("git", "3.11", when=False)]
)
def test_an_installed_copy_records_a_labelled_profile(start, checkout, built, tmp_path, source, host):
    """The wheel is built from the sdist, and needs no compiler. A checkout must not hide the installed copy."""
    compiler = "false" if source == "wheel" else "cc"
    done = install(built.get(source, f"git+file://{checkout}"), host, tmp_path / "venv", compiler)
    assert done.returncode == 0, done.stdout + done.stderr

    target = start(interpreter("3.10"), "busy.py")
    record = [tmp_path / "venv/bin/stillframe", "record", "--pid", target.pid, "-d", 0.5, "-o", "p.pb.gz"]
    run(*record, "--mode", "wall", cwd=tmp_path)
    assert Recorded(tmp_path / "p.pb.gz").time_by("tenant", "spin").keys() == {"acme"}
    run(tmp_path / "venv/bin/stillframe", "report", "p.pb.gz", "-o", "p.html", cwd=tmp_path)
    assert '"spin"' in (tmp_path / "p.html").read_text()
    assert list(tmp_path.glob("venv/lib/*/site-packages/stillframe/py.typed"))
    assert installed_names(tmp_path / "venv") == {"stillframe"}
    in_checkout = run(tmp_path / "venv/bin/python", "-m", "stillframe", "dump", "-p", target.pid, cwd=checkout)
    assert "spin" in in_checkout.stdout
    with_library = ["dump", "-p", target.pid, "--native", "--engine", "python"]  # it loads _unwinder.so
    assert "spin" in run(tmp_path / "venv/bin/stillframe", *with_library, cwd=tmp_path).stdout


def test_the_readmes_demo_prints_the_hottest_functions_per_endpoint_and_installs_no_stale_file(checkout):
    earlier_build = checkout / f"build/lib.{sysconfig.get_platform()}-{sys.implementation.cache_tag}"
    (earlier_build / "sampler").mkdir(parents=True)
    (earlier_build / "sampler/__init__.py").touch()
    assert "\ndocs/examples/demo" in (checkout / "README.md").read_text()
    said = run("docs/examples/demo", cwd=checkout).stdout
    splits, _, hottest = said.partition("Hottest functions per endpoint")
    assert "endpoint=/checkout: " in splits and re.search(r"endpoint=/checkout.*\n.* \(shop.py:\d+\)", hottest)
    assert "endpoint=/search" in said and "endpoint=/health" in said
    assert "def best_discount" in (checkout / "shop.html").read_text() and Recorded(checkout / "shop.pb.gz").taken
    assert (earlier_build / "stillframe").exists() and installed_names(checkout / ".venv") == {"stillframe"}

"""Each way to install gives a working C engine outside the checkout."""

import os
import shutil
import subprocess
import sys

import pytest

from tests.harness import ROOT, Recorded, interpreter, tool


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


@pytest.mark.parametrize(
    ("source", "host", "compiler", "engine"),
    [
        ("wheel", "3.15", False, "C"),
        ("sdist", "3.13", True, "C"),
        ("git", "3.11", True, "C"),
        ("sdist", "3.12", False, "Python"),
    ],
)
def test_an_installed_copy_records_a_labelled_profile(start, checkout, built, tmp_path, source, host, compiler, engine):
    run(interpreter(host), "-m", "venv", tmp_path / "venv")
    environment = {**os.environ, "CC": "cc" if compiler else "false"}
    run(
        tmp_path / "venv/bin/pip",
        "install",
        "--no-cache-dir",
        built.get(source, f"git+file://{checkout}"),
        env=environment,
    )

    target = start(interpreter("3.10"), "busy.py")
    record = [tmp_path / "venv/bin/stillframe", "record", "-v", "--pid", target.pid, "-d", 0.5, "-o", "p.pb.gz"]
    assert f"engine: {engine}\n" in run(*record, cwd=tmp_path).stderr
    assert Recorded(tmp_path / "p.pb.gz").time_by("tenant", "spin").keys() == {"acme"}
    run(tmp_path / "venv/bin/stillframe", "report", "p.pb.gz", "-o", "p.html", cwd=tmp_path)
    assert '"spin"' in (tmp_path / "p.html").read_text()
    assert list(tmp_path.glob("venv/lib/*/site-packages/stillframe/py.typed"))


def test_the_readmes_demo_prints_the_hottest_functions_per_endpoint(checkout):
    assert "\ndocs/examples/demo" in (checkout / "README.md").read_text()
    said = run("docs/examples/demo", cwd=checkout).stdout
    assert said.index("per endpoint") < said.index("endpoint=/checkout") < said.index("best_discount")
    assert "endpoint=/search" in said and "endpoint=/health" in said
    assert "best_discount" in (checkout / "shop.html").read_text() and Recorded(checkout / "shop.pb.gz").taken

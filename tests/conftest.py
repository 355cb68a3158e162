import os
import signal
import subprocess
from functools import cache, partial

import pytest
from hypothesis import settings

from ci import programs
from tests.harness import TARGETS, Program, RunningAgent, interpreter, matrix, tool

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=150)
settings.load_profile("seeded")

# A background job, or one under nohup, ignores these, and so would every process that the tests start.
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGHUP, signal.SIG_DFL)


def pytest_addoption(parser):
    parser.addoption("--full-scale", action="store_true", help="use every version, and the large counts of ci/stress")


def pytest_configure(config):
    """Linux may share the CPUs out by session, and each target has its own. If pytest's workers all stayed in one, they
    would together get only as much CPU time as a single target that spins while it waits for them."""
    if hasattr(config, "workerinput"):
        os.setsid()


def pytest_collection_modifyitems(config, items):
    if not config.getoption("--full-scale"):
        items[:] = [item for item in items if not item.get_closest_marker("full_matrix")]


@pytest.fixture
def scale(request):
    """`scale(small, large)` is the count for this run."""
    return lambda small, large: large if request.config.getoption("--full-scale") else small


@pytest.fixture(params=matrix(programs.TARGETS))
def python(request):
    return interpreter(request.param)


@pytest.fixture(params=["c", "python"])
def engine(request):
    """Of a dump."""
    return request.param


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=tool("chromium"))


@pytest.fixture
def spawn():
    """Starts processes, each in a session of its own, and kills them and theirs after the test."""
    started = []

    def spawn(*command, **options):
        options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, **options}
        started.append(Program([str(word) for word in command], start_new_session=True, **options))
        return started[-1]

    yield spawn
    for process in started:
        process.kill_family()
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
        for pipe in (process.stdin, process.stdout, process.stderr):
            if pipe:
                pipe.close()


@pytest.fixture
def agent(spawn, tmp_path):
    return partial(RunningAgent, spawn, tmp_path)


@pytest.fixture
def start(spawn):
    """Starts a program of tests/targets/, and waits for its first line, which becomes `.said`."""

    def start(python, name, *arguments, prefix=(), **options):
        process = spawn(*prefix, python, TARGETS / name, *arguments, **options)
        process.said = process.hear()
        return process

    return start


@pytest.fixture
def target(start):
    """One busy thread in `spin`, with the label tenant=acme."""
    return start(interpreter("3.12"), "busy.py")


@pytest.fixture(scope="session")
def without_call(tmp_path_factory):
    program = tmp_path_factory.mktemp("sandbox") / "without_call"
    subprocess.run([tool("cc"), TARGETS / "without_call.c", "-o", program], check=True)
    return lambda number, error: [str(program), str(number), str(error)]


@pytest.fixture(scope="session")
def compiled(tmp_path_factory):
    """Gives the file that the compiler makes from these arguments. Each is made once."""

    @cache
    def compiled(*flags, compiler="cc", name="out"):
        path = tmp_path_factory.mktemp("compiled") / name
        subprocess.run([tool(compiler), *map(str, flags), "-o", path], check=True)
        return path

    return compiled

"""Each library gives its labels in each release of ci/libraries.toml, or else one warning."""

import re
import subprocess
from functools import partial

import pytest

from ci.libraries import TABLE, Release, releases
from stillframe import Target
from stillframe.attach.labels.built_in import built_in
from tests.attach.labels.serving import (
    APPS,
    PATHS,
    assert_engines_agree,
    assert_labelled,
    assert_traced,
    environment,
    load,
    sample_each,
    start_redis,
)
from tests.harness import ROOT, everyday, free_port, gather, get, record, require, wait_until, wait_until_parked

UNROUTED = "[unrouted]"
ROUTES = "/items/{id}", "/orders/{id}", "/api/reports/{id}", "/api/parts/{id}", "/plain/{id}"
ANGLED = "/items/<int:id>", "/orders/<id>", "/api/reports/<id>", "/api/parts/<id>", "/plain/<id>"


def each_release(library, *variants):
    """Parameters for each release, times each variant if there are any."""
    cases = [(release, *variant) for release in releases(library) for variant in [[x] for x in variants] or [[]]]
    names = "release, variant" if variants else "release"
    return pytest.mark.parametrize(names, [everyday(*case, when=case[0].is_everyday) for case in cases], ids=str)


def burning(routes, **others):
    """The label that each function of work.py must have. `others` leave one out by giving it as `...`."""
    item, order, report, parts, plain = routes
    usual = {"item": item, "order": order, "report": report, "plain_body": plain, "missing": UNROUTED}
    labels = usual | {"before": parts, "after": parts, "body": parts} | others
    return {f"burn_{name}": label for name, label in labels.items() if label is not ...}


@pytest.fixture
def installed(release, request):
    if request.config.getoption("--full-scale"):
        release.install()
    return require(release.interpreter(), str(release))


@pytest.fixture
def run(installed, spawn, tmp_path):
    def run(*arguments, stdout=subprocess.PIPE, **variables):
        return spawn(installed, "-B", *arguments, cwd=APPS, env=environment(tmp_path, **variables), stdout=stdout)

    return run


@pytest.fixture
def check(run, scale):
    """Starts a server from a command in which PORT stands for its port, and checks the labels of these functions."""

    def check(command, endpoints, **variables):
        port = free_port()
        server = run(*command.replace("PORT", str(port)).split(), stdout=subprocess.DEVNULL, **variables)
        wait_until(lambda: server.poll() or get(port, "/items/1"), "the server")
        pid = (server.descendants() if "gunicorn" in command else [server])[0].pid
        more = {"burn_body": "/api/parts/{}", "burn_plain_body": "/plain/{}", "burn_missing": "/missing/{}"}
        more |= {"burn_file": "/files/{}"}
        with load(port, PATHS + [path for name, path in more.items() if name in endpoints], warm_up=6):
            profile = sample_each(pid, endpoints, scale(15, 100))
            assert_engines_agree(pid)
        assert_labelled(profile, endpoints)
        assert not [each for each in profile.time_by("endpoint") if re.search(r"/\d+$", each or "")]

    return check


def gunicorn(application):
    return f"-m gunicorn --threads 4 -b 127.0.0.1:PORT --log-level error {application}"


def uvicorn(application):
    return f"-m uvicorn --port PORT --log-level error {application}"


@each_release("flask")
def test_flask(check, release):
    check(gunicorn("flask_app:app"), burning(ANGLED, plain_body="[response body]"))


@each_release("django", "wsgi", "asgi")
def test_django(check, release, variant):
    command = gunicorn("django_app:wsgi") if variant == "wsgi" else uvicorn("django_app:asgi")
    check(command, burning(ANGLED, before=UNROUTED), MIDDLEWARE="Hooks only_sync", PYTHONWARNINGS="ignore")


@pytest.mark.parametrize("release", [each for each in releases("django") if each.is_everyday][-1:], ids=str)
def test_djangos_streaming_bodies_under_waitress(check, release):
    command = "-m waitress --listen 127.0.0.1:PORT django_app:wsgi"
    check(command, burning(ANGLED, before=UNROUTED), MIDDLEWARE="Hooks")


@each_release("starlette", "app", "nested")
def test_starlette(check, release, variant):
    # Before the view, middleware inside a mount has a label only in later releases.
    endpoints = burning(ROUTES, before=UNROUTED if variant == "app" else ..., file="/files/{path}")
    check(uvicorn(f"starlette_app:{variant}"), endpoints)


@each_release("fastapi")
def test_fastapi(check, release):
    handed_on = {"child": ROUTES[1], "thread": ROUTES[1], "stream": ROUTES[2]}
    check(uvicorn("fastapi_app:app"), burning(ROUTES, before=UNROUTED, **handed_on))


@each_release("aiohttp")
def test_aiohttp(check, release):
    check("aiohttp_app.py PORT", burning(ROUTES, plain_body=...))


@each_release("tornado")
def test_tornado(check, release):
    """A class that serves two routes gives its own name, and neither route."""
    routes = r"/items/(\d+)", "/orders/(.*)", "/api/reports/(.*)", "/api/parts/(.*)", "Shared"
    check("tornado_app.py PORT", burning(routes, missing=...))


@each_release("sanic")
def test_sanic(check, release):
    routes = "/items/<id:int>", "/orders/<id:str>", "/api/reports/<id:str>", "/api/parts/<id:str>", ...
    check("sanic_app.py PORT", burning(routes))


@each_release("litestar")
def test_litestar(check, release):
    check(uvicorn("litestar_app:app"), burning(ROUTES, missing=...))  # its middleware runs only for a route


@each_release("falcon", "wsgi", "asgi")
def test_falcon(check, release, variant):
    """A WSGI server reads a stream after Falcon has let go of the request."""
    endpoints = burning(ROUTES, before=UNROUTED, plain_body=..., **{"body": None} if variant == "wsgi" else {})
    check(gunicorn("falcon_app:wsgi") if variant == "wsgi" else uvicorn("falcon_app:asgi"), endpoints)


@each_release("grpcio", "threads", "asyncio")
def test_grpc(run, release, variant, scale):
    server = run("grpc_app.py", variant)
    server.hear()
    endpoints = {f"burn_{name.lower()}": f"/shop.Shop/{name}" for name in ("Item", "Order")}
    endpoints |= {"burn_body": "/shop.Shop/Parts", "burn_report": "/shop.reports.v1.MonthlyReports/Report"}
    profile = sample_each(server.pid, endpoints, scale(15, 100))
    assert_engines_agree(server.pid)
    assert_labelled(profile, endpoints)
    assert profile.time_by("endpoint").keys() <= {None, *endpoints.values()}


@each_release("celery")
def test_celery(run, release, spawn, tmp_path, scale):
    broker = start_redis(spawn, tmp_path)
    words = "-m", "celery", "-A", "celery_app", "worker", "-c", 1, "--without-mingle"
    worker = run(*words, stdout=subprocess.DEVNULL, C_FORCE_ROOT="1", **broker)
    assert run("celery_app.py", scale(200, 600), **broker).wait() == 0
    endpoints = {"burn_item": "shop.item", "burn_order": "shop.order"}
    assert_labelled(sample_each(worker.pid, endpoints, scale(15, 100)), endpoints)


@each_release("rq")
def test_rq(run, release, spawn, tmp_path, scale):
    worker = run("rq_app.py", **start_redis(spawn, tmp_path))
    worker.hear()
    endpoints = {"burn_item": "rq_app.item", "burn_order": "rq_app.order"}
    assert_labelled(sample_each(worker.pid, endpoints, scale(15, 300)), endpoints)


@each_release("dramatiq")
def test_dramatiq(run, release, spawn, tmp_path, scale):
    worker = run("dramatiq_app.py", **start_redis(spawn, tmp_path))
    worker.hear()
    endpoints = {"burn_item": "shop.item", "burn_before": "shop.item", "burn_order": "shop.order"}
    if release.version < (1, 16):  # CurrentMessage does not yet reach the thread of async actors
        endpoints["burn_order"] = None
    assert_labelled(sample_each(worker.pid, endpoints, scale(15, 100)), endpoints)


@each_release("pytest")
def test_pytest(installed, release):
    command = installed, "-B", "-m", "pytest", "-q", "-c", "/dev/null", "--rootdir=.", "--noconftest"
    profile = record("-r", 500, "--max-hold", 10, "--", *command, "-p", "no:cacheprovider", "pytest_suite.py", cwd=APPS)
    endpoints = dict.fromkeys(["burn_before", "burn_item", "burn_after"], "pytest_suite.py::test_item")
    endpoints |= {f"burn_{name}": f"pytest_suite.py::TestOrders::test_each[{name}]" for name in ("order", "report")}
    profile.stderr = "".join(re.findall("warning: .*gives no.*", profile.stderr))
    assert_labelled(profile, endpoints)


def trace(run, scratch, tracer):
    program = run("traced.py", tracer=tracer)
    program.hear()
    profile = sample_each(program.pid, ["burn_item", "burn_order"], 30)
    assert_engines_agree(program.pid)

    def logged():
        return (scratch / "spans").read_text().count(" outer\n"), (scratch / "spans").read_text().count(" in burn_item")

    before = logged()
    wait_until(lambda: all(now > then + 1 for now, then in zip(logged(), before, strict=True)), "its spans to end")
    program.kill()
    program.wait()
    return profile


@each_release("opentelemetry-sdk")
def test_opentelemetry(run, release, tmp_path):
    assert_traced(profile := trace(run, tmp_path, "otel"), tmp_path)
    assert not profile.stderr


@each_release("sentry-sdk")
def test_sentry(run, release, tmp_path):
    assert_traced(profile := trace(run, tmp_path, "sentry"), tmp_path, has_lazy_ids=release.version >= (2, 31))
    assert not profile.stderr


@each_release("ddtrace")
def test_ddtrace(run, release, tmp_path):
    profile = trace(run, tmp_path, "ddtrace")
    if (4, 5) <= release.version < (4, 16):  # its spans are native objects, and it publishes no record by default
        missing = ["span_id", "trace_id"][: 1 if release.line == "4.5" else 2]
        warning = rf"warning: ddtrace {re.escape(release.line)}\.\d+ gives no {' or '.join(missing)}: .*CTX_ENABLED.*\n"
        assert re.fullmatch(warning, profile.stderr) and all(profile.time_by(key).keys() == {None} for key in missing)
    else:
        assert not profile.stderr
        assert_traced(profile, tmp_path, has_names=release.version < (4, 4))


@pytest.mark.full_matrix
@pytest.mark.parametrize("release", [each for each in releases("ddtrace") if each.line == "4.14"], ids=str)
def test_the_remedy_for_ddtrace_works(run, release, tmp_path):
    profile = trace(partial(run, DD_TRACE_OTEL_CTX_ENABLED="true"), tmp_path, "ddtrace")
    assert not profile.stderr
    assert_traced(profile, tmp_path, has_names=False)


@each_release("greenlet")
def test_greenlet(installed, release, start):
    target = start(installed, "greenlets.py")
    wait_until_parked(target.pid)
    for engine in "c", "python":
        tasks = Target(target.pid).dump(features=["labels", "tasks"], engine=engine, on_warning=pytest.fail).tasks
        stacks = {int(each.labels["number"]): [x.function for x in each.frames] for each in tasks if each.labels}
        assert stacks == {at: [x["function"] for x in frames] for at, frames in enumerate(target.said)}
        assert len(tasks) == len(stacks) + 1


@pytest.mark.full_matrix
@pytest.mark.parametrize("release", [Release("greenlet", "1.1", "3.9")], ids=str)
def test_a_greenlet_that_cannot_be_read_gives_one_warning(installed, release, start):
    profile = gather(start(installed, "greenlets.py").pid, 5, features=["tasks"])
    assert re.fullmatch(r"warning: greenlet 1\.1\.\S+ keeps .* so parked ones are left out\. .*\n", profile.stderr)


def test_the_source_files_and_the_manual_name_the_releases_that_are_tested():
    manual = (ROOT / "docs/labels.md").read_text()
    packages = {each.package.distribution.replace("_", "-"): each.package for each in built_in() if each.package.newest}
    packages["opentelemetry-sdk"] = packages.pop("opentelemetry-api")
    assert packages.keys() == TABLE.keys() - {"greenlet"}
    for library, row in TABLE.items():
        ends, package = (row["lines"][0], row["lines"][-1]), packages.get(library)
        assert not package or (package.oldest, package.newest) == ends
        assert f"| {package.name if package else library} | {' to '.join(ends)}" in manual
        assert {each.line for each in releases(library) if each.is_everyday} >= set(ends)

"""The console, in a real Chromium, on a real agent."""

import json
import os
import re
import signal
import socket
import subprocess
import time
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime
from types import SimpleNamespace
from urllib.parse import parse_qs, urlsplit

import pytest
from playwright.sync_api import expect

from stillframe import Profile
from stillframe.sampler.agent.http.recordings import MAX_VIEWS
from stillframe.sampler.formats.pprof import write_digest
from stillframe.sampler.sinks.store.directory import FLIGHT, Store
from stillframe.sampler.sinks.store.names import DUMP, parse
from tests.harness import (
    ROOT,
    TARGETS,
    Program,
    Recorded,
    RunningAgent,
    get,
    interpreter,
    made_profile,
    unique,
    wait_until,
)

MINUTE, TOKEN, SECRET = 60, "open-sesame", "hunter2"
MARKUP = "<img src=x onerror=alert(1)></script>"
EVENT = 'app:Jobs"\r\nX: é/..'
NOW = int(time.time()) // MINUTE * MINUTE
AS_BROWSER = {"Accept": "text/html"}


def ago(minutes, spelling="%Y-%m-%dT%H:%M:%SZ"):
    return datetime.fromtimestamp(NOW - MINUTE * minutes, UTC).strftime(spelling)


def put(directory, minutes_ago, profile, kind="cpu", minutes=20):
    """A file of another writer's. Returns its path."""
    data, store = profile._data, Store(directory, 1e6, 1 << 40)
    data.start_time, data.duration = (NOW - MINUTE * minutes_ago) * 10**9, minutes * MINUTE * 10**9
    return store.put(store.name(data.start_time, data.duration, kind), write_digest.encode(data))


def of_one_value(name, unit, value):
    profile = Profile([(name, unit)])
    profile.add([("grow", "app.py", 1)], (value,))
    return profile


def start_shop(spawn, mark, **options):
    """The example shop, which uses CPU time only while `work` keeps it busy."""
    shop = spawn(interpreter("3.12"), ROOT / "docs/examples/shop.py", 0, mark, f"--password={SECRET}", **options)
    port = shop.hear()

    def work(running, **headers):
        def seen():
            return Recorded(running.get("/flight", **headers)).count("checkout")

        goal = seen() + 3
        wait_until(lambda: get(port, "/checkout?tenant=acme") and seen() >= goal, "samples of the shop")

    shop.work = work
    return shop


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """An agent behind a token, whose backend is down. It watches the shop and a deadlock, and its store has two hours:
    40 minutes of work, a gap of 20, 20 that are idle, and 20 of other work."""
    with ExitStack() as stack:

        def spawn(*words, **options):
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
            process = Program([*map(str, words)], text=True, start_new_session=True, **pipes, **options)
            stack.callback(stack.enter_context(process).kill_family)
            return process

        directory, mark = tmp_path_factory.mktemp("console"), unique()
        for minutes_ago in 120, 100:
            put(directory / "store", minutes_ago, made_profile([("main;browse", 30_000, {"endpoint": "/old"})]))
        put(directory / "store", 60, made_profile([]))
        put(directory / "store", 40, made_profile([("main;pay", 90_000, {"endpoint": MARKUP})]))
        put(directory / "store", 40, of_one_value("inuse_space", "bytes", 3 << 20), "heap")
        put(directory / "store", 40, of_one_value("jobs", "count", 77), EVENT)
        shop = start_shop(spawn, mark, env={**os.environ, "OTEL_SERVICE_NAME": MARKUP})
        (stuck := spawn(interpreter("3.12"), TARGETS / "deadlocked.py", "stuck", mark)).hear()
        (refusing := stack.enter_context(socket.socket())).bind(("127.0.0.1", 0))
        backend = f"pyroscope+http://me:{SECRET}@127.0.0.1:{refusing.getsockname()[1]}"
        flags = "--match", mark, "--listen", 0, "--period", "1h", "--budget", "100%", "--push", backend
        running = RunningAgent(spawn, directory, *flags, env={**os.environ, "STILLFRAME_TOKEN": TOKEN})
        for each in shop, stuck:
            running.says(f"attached to process {each.pid}")
        yield SimpleNamespace(running=running, shop=shop, stuck=stuck, headers={"Authorization": f"Bearer {TOKEN}"})


@pytest.fixture
def page(browser):
    """The test fails if the page throws, opens a dialog, breaks its own policy or asks another host for anything."""
    context = browser.new_context(viewport={"width": 1280, "height": 800}, timezone_id="Asia/Kolkata")
    page, trouble = context.new_page(), []
    for event in "pageerror", "dialog":
        page.on(event, lambda what: trouble.append(str(what)))
    page.on("console", lambda said: said.text.startswith("Failed to load resource") or trouble.append(said.text))
    page.on("request", lambda sent: urlsplit(sent.url).hostname in ("127.0.0.1", None) or trouble.append(sent.url))
    yield page
    context.close()
    assert not trouble


def visit(page, running, path, status=200):
    """`path` may be an address that another run of the agent has given."""
    parts = urlsplit(path)._replace(scheme="http", netloc=f":{TOKEN}@127.0.0.1:{running.port}")
    page.goto("about:blank")
    assert page.goto(parts.geturl()).status == status


@contextmanager
def leading_on(page, status=200):
    """The page rewrites its own address too, so it is a response that tells of another view."""
    with page.expect_event("load"), page.expect_response(lambda each: each.request.is_navigation_request()) as answer:
        yield
    assert answer.value.status == status


def follow(page, name, role="link", status=200):
    with leading_on(page, status):
        page.get_by_role(role, name=name, exact=True).click()


def query_of(page):
    return {key: value for key, (value,) in parse_qs(urlsplit(page.url).query).items()}


def place_of(page, minutes_ago):
    """Where that time is on the chart of the site's store."""
    expect(page.locator("#console-legend")).to_contain_text("/old")
    box = page.locator("#console-chart").bounding_box()
    return box["x"] + box["width"] * (120 - minutes_ago) / (120 + (time.time() - NOW) / MINUTE), box["y"] + 50


def drag(page, first, last):
    with leading_on(page):
        page.mouse.move(*place_of(page, first))
        page.mouse.down()
        page.mouse.move(*place_of(page, last), steps=2)
        page.mouse.up()


def test_it_names_its_targets_and_a_failing_backend_as_text_and_with_no_secret(site, page):
    site.shop.work(site.running, **site.headers)
    site.running.get("/?since=1h", **site.headers, **AS_BROWSER)  # this stores the period, and so has it pushed
    site.running.says("cannot push")
    visit(page, site.running, f"/?since={ago(39)}&until={ago(21)}")
    expect(page.locator("#console-watching")).to_contain_text(f"{MARKUP} (shop, pid {site.shop.pid})")
    expect(page.locator("#console-watching")).to_contain_text(f"deadlocked (pid {site.stuck.pid})")
    expect(page.locator("#console-started")).to_have_text(re.compile(r"Agent up since [-0-9]+ [:0-9]+ UTC"))
    expect(page.locator("#console-health")).to_contain_text("✓ store✗ pyroscope")
    expect(page.locator("#console-troubles")).to_contain_text("Connection refused")
    expect(page.locator("#console-legend")).to_contain_text(MARKUP)
    assert SECRET not in page.content() and TOKEN not in page.content() and not page.locator("img").count()
    assert page.locator("#console-top").bounding_box()["height"] <= 230
    for width in 390, 900:
        page.set_viewport_size({"width": width, "height": 800})
        assert page.locator("#console-top").evaluate("top => top.scrollWidth") <= width
    for path in "/", "/?since=x", "/threads", "/status", "/chart", "/?recording=x":
        assert site.running.get(path, 401, **AS_BROWSER).startswith(b"Send the token")


def test_the_chart_tells_a_gap_from_idle_time(site):
    site.shop.work(site.running, **site.headers)  # after the charted time, so it must not show

    def whole_chart():
        answer = site.running.request(f"/chart?since={ago(120)}&until={ago(0)}", **site.headers)
        return answer.status != 429 and not answer.json()["unread"] and answer.json()

    chart = wait_until(whole_chart)
    work, gap, idle, other = (chart["columns"][2 * (120 - minutes)] for minutes in (110, 70, 50, 30))
    assert chart["series"] == [MARKUP, "/old"] and [NOW - 80 * MINUTE, NOW - 60 * MINUTE] in chart["gaps"]
    assert (work, gap, idle, other) == ([0, 0.25e9, 0], None, [0, 0, 0], [0.75e9, 0, 0])


def test_a_range_is_dragged_compared_typed_in_a_zone_and_chosen_by_keyboard(site, page):
    visit(page, site.running, f"/?since={ago(59)}&until={ago(41)}")
    expect(page.locator("#console-notes")).to_contain_text("the targets were idle")
    drag(page, 35, 25)
    expect(page.locator("#share")).to_have_text("900 s")
    assert [query_of(page)[end] for end in ("since", "until")] == [ago(x).replace("Z", ".000Z") for x in (40, 20)]
    page.get_by_role("button", name="Compare").click()
    drag(page, 115, 85)
    expect(page.locator("#share")).to_contain_text("300 s → 900 s")
    expect(page.locator("#functions")).to_contain_text("browse")
    follow(page, "Stop comparing")

    page.locator("#console-zone").select_option("local")
    expect(page.locator("#console-since")).to_have_value(ago(40 - 330, "%Y-%m-%d %H:%M:%S"))
    expect(page.locator("#console-started")).to_contain_text("UTC+05:30")
    page.locator("#console-since").fill(ago(119 - 330, "%Y-%m-%d %H:%M"))
    page.locator("#console-until").fill(ago(101))
    follow(page, "Show", "button")
    expect(page.locator("#share")).to_have_text("300 s")
    place_of(page, 0)
    with leading_on(page):
        for key in "ArrowRight", "Enter":
            page.locator("#console-chart").press(key)
    expect(page.locator("#share")).to_have_text("600 s")


def test_another_type_keeps_the_range_and_every_format_downloads_under_a_safe_name(site, page, tmp_path):
    visit(page, site.running, f"/?since={ago(39)}&until={ago(21)}")
    stamps = "_".join(ago(minutes, "%Y%m%dT%H%M%SZ") for minutes in (40, 20))

    def download(format):
        with page.expect_download() as started:
            page.locator("#console-download").get_by_role("link", name=format).click()
        started.value.save_as(path := tmp_path / started.value.suggested_filename)
        return path

    page.get_by_role("button", name="Download").click()
    files = [download(each) for each in ("pprof", "html", "speedscope", "gecko", "folded")]
    endings = ".pb.gz", ".html", ".speedscope.json", ".gecko.json", ".folded"
    assert [each.name for each in files] == [f"stillframe_cpu_{stamps}{ending}" for ending in endings]
    assert Recorded(files[0]).sum("cpu") == 900 * 10**9 and "console-" not in files[1].read_text()
    for type_, total in ("heap", "3.00 MiB"), (EVENT, "77"):
        with leading_on(page):
            page.locator("#console-type").select_option(value=type_)
        expect(page.locator("#share")).to_have_text(total)
    page.get_by_role("button", name="Download").click()
    assert download("pprof").name == f"stillframe_app-Jobs-X_{stamps}.pb.gz"
    files[1].write_bytes(site.running.get(f"/?since={ago(39)}&until={ago(21)}", **site.headers, **AS_BROWSER))
    page.goto(files[1].as_uri())
    expect(page.locator("#share")).to_have_text("900 s")
    expect(page.locator("#console-chart")).to_be_hidden()


def test_recordings_open_with_their_triggers_and_threads_have_deadlocks_first(site, page):
    running, store = site.running, Store(site.running.store, 1e6, 1 << 40)
    site.shop.work(running, **site.headers)
    running.process.send_signal(signal.SIGUSR1)
    running.says("_cpu-signal_")
    thread = {"id": 7, "name": MARKUP, "labels": {"a": MARKUP}, "frames": [{"function": MARKUP, "file": "", "line": 1}]}
    dump = json.dumps({"pid": 7, "deadlocks": [], "threads": [thread]}).encode()
    store.put(store.name((NOW - MINUTE) * 10**9, 0, "stall-dump-7", DUMP), dump, FLIGHT)
    wait_until(lambda: b'"deadlocks": [[' in running.get("/dump", **site.headers), "the deadlock")
    visit(page, running, f"/?since={ago(39)}&until={ago(21)}")
    for trigger, place, text in (
        ("SIGUSR1", "#functions", "checkout"),
        ("process 7 had a stalled event loop", "#console-threads", f'Thread 7 "{MARKUP}" in {MARKUP}'),
    ):
        page.get_by_role("button", name="Recordings (2)").click()
        with leading_on(page):
            page.locator("#console-recordings p", has_text=trigger).get_by_role("link").click()
        expect(page.locator(place)).to_contain_text(text)
        expect(page.locator("#console-notes")).to_contain_text(trigger)
        expect(page.locator("#timeline")).to_be_visible(visible=place == "#functions")

    follow(page, "Threads")
    expect(page.locator("#console-threads h2").first).to_contain_text(f"Deadlock in process {site.stuck.pid}")
    expect(page.locator(".console-deadlock")).to_contain_text("waits for lock inventory, held by restock")
    seen = page.locator("#console-threads").text_content()
    visit(page, running, page.url)
    expect(page.locator("#console-threads")).to_have_text(seen)

    period = min(running.store.glob("*.pb.gz"))
    (running.store / FLIGHT / period.name).symlink_to(period)
    for name, status in (f"../{period.name}", 400), (str(period), 400), (period.name, 404):
        running.get(f"/?recording={name}", status, **site.headers)


def test_links_show_the_same_after_more_work_and_a_restart_and_tell_what_was_deleted(agent, spawn, page, tmp_path):
    shop = start_shop(spawn, unique())
    flags = "--pid", shop.pid, "--listen", 0, "--period", "1h", "--flight", "10m"
    oldest = put(tmp_path / "store", 40, made_profile([("main;browse", 7)]))
    running, seen = agent(*flags), {}

    def totals():
        return [page.locator(each).text_content() for each in ("#title", "#share", "#functions")]

    for path in "/#theme=dark", "/?since=20h#theme=dark":
        shop.work(running)
        visit(page, running, path)
        expect(page.locator("#functions")).to_contain_text("checkout")
        assert urlsplit(page.url).fragment == "theme=dark" and "20h" not in page.url
        seen[page.url] = totals()
    recent, day = seen
    timelines = [b'"timeline":' in running.get(f"/?{urlsplit(each).query}") for each in seen]
    assert timelines == [True, False] and "browse" in seen[day][2] and "browse" not in seen[recent][2]
    shop.work(running)
    running.stop()
    put(running.store, 30, made_profile([("main;late", 7)]), minutes=600)  # another writer's period was still going on
    running = agent(*flags, "--mode", "wall")
    for link, expected in seen.items():
        visit(page, running, link)
        assert totals() == expected and urlsplit(page.url)[2:] == urlsplit(link)[2:]
        expect(page.locator("#console-notes")).to_be_empty()

    os.unlink(oldest)
    visit(page, running, day)
    expect(page.locator("#console-notes")).to_contain_text("1 of the 2 files that this link showed has since been")
    edited = running.get(f"/?{urlsplit(day).query.replace('since=2', 'since=1')}", **AS_BROWSER)
    assert b"been deleted" not in edited and b'"late"' in edited
    for path in running.store.rglob("*.pb.gz"):
        path.unlink()
    for link in seen:
        visit(page, running, link, 404)
        expect(page.locator("#console-notes")).to_contain_text("been deleted")


def test_only_a_browser_stores_and_past_the_limit_of_views_it_gets_periods_that_leave_no_gap(agent, spawn):
    shop = start_shop(spawn, unique())
    running = agent("--pid", shop.pid, "--listen", 0, "--period", "1h", "--flight", "10m")
    shop.work(running)
    assert all(b"console-" not in running.get(path) for path in ("/", "/?since=1h"))
    in_a_frame = AS_BROWSER | {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "iframe"}
    assert b"console-" not in running.get("/", **in_a_frame) and b"were not saved" in running.get(
        "/threads", **in_a_frame
    )
    assert b"console-" not in running.get("/?format=html", **AS_BROWSER) and not [*running.store.rglob("*.pb.gz")]
    pages = [running.get("/", **AS_BROWSER) for _ in range(MAX_VIEWS + 1)]
    assert [b'"recording":' in each for each in pages] == [True] * MAX_VIEWS + [False] and b'"files":' in pages[-1]
    shop.work(running)
    first, second = (each.message for each in running.stop())
    assert first.time_nanos + first.duration_nanos == second.time_nanos


def test_with_no_target_a_long_range_is_outlined_and_each_failure_has_a_way_out(agent, page):
    running = agent("--match", unique(), "--listen", 0, "--max-size", "100GiB")
    traced = [(f"main;view:{n}", 1, {"endpoint": "/a", "trace_id": os.urandom(1000).hex()}) for n in range(1, 301)]
    first = put(running.store, 100, made_profile(traced), minutes=1)
    name = parse(os.path.basename(first))
    for minute in range(1, 50):
        os.link(first, running.store / str(name._replace(start=name.start + minute * 60_000)))
    visit(page, running, f"/?since={ago(180)}")
    expect(page.locator("#console-watching")).to_contain_text("No target")
    expect(page.locator("#share")).to_have_text("150 s")
    expect(page.locator("#console-notes")).to_contain_text("no line numbers and no ids of traces")
    outline = Recorded(running.get(f"/?since={ago(180)}&format=pprof"))
    assert outline.time_by("endpoint") == {"/a": 150 * 10**9} and outline.time_by("trace_id").keys() == {None}
    assert any("no line numbers" in each for each in outline.comments)

    os.truncate(put(running.store, 200, made_profile([])), 2 << 30)
    for query, status, text in (
        (f"since={ago(300)}", 413, "too much for the agent"),
        ("since=3d&until=2d", 404, "There is no profile from"),
        (f"since={MARKUP}", 400, f"{MARKUP}' is not a time"),
        ("from=1h", 400, "has no parameter 'from'"),
    ):
        plain = running.request(f"/?{query}")
        assert (plain.status, plain.headers["Content-Type"]) == (status, "text/plain; charset=utf-8")
        visit(page, running, f"/?{query}", status)
        expect(page.locator("#console-notes")).to_contain_text(text)
        expect(page.locator("#title")).to_be_hidden()
        if MARKUP in query:
            expect(page.locator("#console-since")).to_have_value(MARKUP)
    follow(page, "Show the latest samples")
    expect(page.locator("#console-notes")).to_contain_text("or there was none")

    running.store.rename(running.store.with_name("elsewhere"))
    running.store.touch()
    visit(page, running, "/")
    expect(page.locator("#console-troubles")).to_contain_text("cannot be written: Not a directory")
    expect(page.locator("#console-notes")).to_contain_text("this link will not show the same data later")

"""What the page opens on and what it explains, on recordings of real applications where it can."""

import json
import os
import re
import subprocess
import time

import pytest
from playwright.sync_api import expect

from ci import programs
from stillframe import Profiler
from stillframe.sampler.model.splits import Splits
from stillframe.sampler.model.units import amount
from tests.harness import STILLFRAME, TARGETS, Recorded, interpreter, made_profile, require, stillframe, wait_until
from tests.sampler.formats.pages import ROW, choose, name_at, point_at, rows, texts
from tests.sampler.wall_profiles import CHECKOUT, RUNNING, SHOP, SUSPENDED, for_gil, waiting, wall_profile

SHOP_FILE = TARGETS / "apps" / "django_shop.py"
QUERY_LINE = 1 + next(at for at, line in enumerate(SHOP_FILE.read_text().splitlines()) if "# a query" in line)
PACKAGE = "/venv/site-packages/orm/base.py"
# Whatever has text that leaves its box, or the window.
CUT = """() => [...document.querySelectorAll('td, th, .value, .whose, .words, #filters, #status > :nth-child(2)')]
    .filter(x => x.clientWidth && x.scrollWidth > x.clientWidth + 1 || x.getBoundingClientRect().right > innerWidth)
    .map(x => x.textContent).concat(document.documentElement.scrollWidth > innerWidth ? ['the page'] : [])"""


@pytest.fixture
def django(tmp_path):
    """A wall profile of the Django shop, and the port of its bank."""
    command = [require(programs.frameworks(), "the frameworks"), SHOP_FILE]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as shop:
        port = json.loads(shop.stdout.readline())["bank"]
        with Profiler(shop.pid, mode="wall", rate=200, max_hold=10) as profiler:
            recording = profiler.start_recording()

            def is_enough():
                time.sleep(0.3)
                seen = Recorded.of(recording.profile())
                return seen.count("describe") > 150 and seen.count("charge") > 150

            wait_until(is_enough)
            recording.stop_and_write(path := tmp_path / "p.html").write(path.with_suffix(".pb.gz"))
        shop.kill()
    return path, port


def depth_of(page):
    return round(page.locator("#extent").bounding_box()["height"] / ROW)


def test_a_django_shops_slow_query_and_slow_bank_are_a_few_clicks_away_at_any_width(visit, django):
    """One test, since the recording takes longer than all of its checks."""
    path, port = django
    a_query_for_each_row_leads_the_report_and_the_page(visit, path)
    a_bar_names_what_it_waited_on_and_leads_to_the_line(visit(path), port)
    nothing_is_cut(visit, path)


def a_query_for_each_row_leads_the_report_and_the_page(visit, path):
    flags = "--app", "--where", "endpoint~*/orders", "--limit", 1
    assert (
        f"describe ({SHOP_FILE.name}:{QUERY_LINE})"
        in stillframe("report", path.with_suffix(".pb.gz"), *flags, cwd=SHOP_FILE.parent).stdout
    )
    page = visit(path)
    page.locator("#endpoints .whose button", has_text="orders").click()
    assert rows(page, "lines")[0][:2] == ("describe", f"{SHOP_FILE.name}:{QUERY_LINE}") and depth_of(page) < 12
    page.locator("#lines").get_by_role("button", name="describe").first.click()
    assert rows(page, "callers")[0][0] == "orders" and rows(page, "callees")[0][0].endswith("Descriptor.__get__")
    page.locator("#callees button").first.click()
    assert rows(page, "hosts")[0][:2] == ("describe", f"{SHOP_FILE.name}:{QUERY_LINE}")


def a_bar_names_what_it_waited_on_and_leads_to_the_line(page, port):
    page.locator("#endpoints li", has_text="checkout").get_by_title(f"the socket to 127.0.0.1:{port}").first.click()
    assert rows(page, "lines")[0][0] == "charge"
    page.locator("#requests .whose button").first.click()
    expect(page.locator("#filters")).to_contain_text("trace_id=")
    expect(page.locator("#requests li")).to_have_count(1)


def nothing_is_cut(visit, recorded):
    stored = recorded.with_suffix(".pb.gz")
    stillframe("diff", stored, stored, "-o", changes := recorded.with_name("d.html"))
    for path in recorded, changes:
        page = visit(path)
        page.locator("#labels .value", has_text="/orders").first.click()
        for width in 390, 900, 1280:
            page.set_viewport_size({"width": width, "height": 800})
            assert page.evaluate(CUT) == [], (path.name, width)
        assert {"orders", "checkout"} <= {each.rpartition("/")[2] for each in texts(page, ".value > :first-child")}


def test_a_pytest_run_opens_on_its_tests_and_a_click_opens_pytest(visit, tmp_path):
    command = (
        "pytest",
        "-q",
        "-p",
        "no:cacheprovider",
        "--noconftest",
        "-c",
        "/dev/null",
        "pytest_suite.py",
        "-k",
        "test_item",
    )
    flags = "--rate", 200, "--max-hold", 10, "-o", tmp_path / "p.html"
    stillframe(
        "record",
        *flags,
        "--",
        STILLFRAME[0],
        "-m",
        *command,
        cwd=TARGETS / "apps",
        env=os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"},
    )
    page = visit(tmp_path / "p.html")
    choose(page, "test_item")
    assert name_at(page, 0.5, 2) in ("test_item", "shop") and "pytest" in page.locator(
        "#status"
    ).inner_text() + status_at(page, 1)
    page.locator("#flame").click(position=point_at(page, 0.5, 1))
    page.reload()
    assert depth_of(page) > 20 and name_at(page, 0.5, 2) == "_run_code"
    page.go_back()
    wait_until(lambda: name_at(page, 0.5, 2) in ("test_item", "shop"))


def status_at(page, depth):
    name_at(page, 0.5, depth)
    return page.locator("#status").inner_text()


def test_a_run_that_would_hide_everything_is_folded_only_until_it_branches(visit, tmp_path):
    trunk = ";".join(f"{name}@{PACKAGE}" for name in ("serve", "handle", "dispatch"))
    made_profile([(f"main;{trunk};{name}@{PACKAGE};leaf@{PACKAGE}", 500) for name in ("query", "render")]).write(
        tmp_path / "p.html"
    )
    page = visit(tmp_path / "p.html")
    assert [name_at(page, *at) for at in ((0.5, 2), (0.2, 3), (0.8, 3))] == ["serve", "query", "render"] and depth_of(
        page
    ) == 4
    page.keyboard.press("l")
    assert depth_of(page) == 7 and name_at(page, 0.5, 3) == "handle"


def test_callers_and_callees_count_recursion_once(visit, tmp_path):
    made_profile([("main:3;f;g:7;f;g:7;f;h", 600), ("main:4;f", 400)]).write(tmp_path / "p.html")
    page = visit(tmp_path / "p.html", "#function=f&file=/srv/app.py")
    assert sorted(rows(page, "callers")) == [
        ("g", "app.py:7", "60.0%"),
        ("main", "app.py:3", "60.0%"),
        ("main", "app.py:4", "40.0%"),
    ]
    assert sorted(rows(page, "callees")) == [("g", "app.py", "60.0%"), ("h", "app.py", "60.0%")]


def test_the_bars_split_time_as_the_report_does(visit, tmp_path):
    task = {"endpoint": "/async", "trace_id": "c3"}
    awaiting = (
        ("handle", 100, task | {"task_name": "t"} | waiting("thread", state=SUSPENDED)),
        ("work", 60, task | RUNNING),
    )
    profile = wall_profile([each for each in (*SHOP, *awaiting) if "[garbage" not in each[0]])
    profile.add([("[garbage collection]", "", 0)], (10, 10**8, 10**8), CHECKOUT | RUNNING)
    profile.write(tmp_path / "p.html")
    page, splits = visit(tmp_path / "p.html"), Splits(["trace_id"])
    splits.add(profile._data)
    assert texts(page, "#requests .whose") == ["a1 /checkout 2.00 s", "b2 /export 1.00 s", "c3 /async 1.00 s"]
    for (_, split), bar in zip(splits.slowest(), page.locator("#requests .bar").all(), strict=True):
        titles = [
            each.get_attribute("title").replace(" that /export holds", "") for each in bar.locator("button").all()
        ]
        parts = (f"{x.time / split.total:.0%} {x.cause.words}: {amount(x.time, 'nanoseconds')}" for x in split.parts())
        assert sorted(titles) == sorted(parts)
    assert (
        texts(page, "#endpoints .words")[0]
        == "40% waiting for the GIL that /export holds 35% waiting for the socket to 10.0.0.5:5432"
    )


def test_a_bars_words_add_up_the_holders_of_the_gil(visit, tmp_path):
    samples = [("f", 30, for_gil(holder, "g")) for holder in ("/a", "/b")]
    wall_profile([*samples, ("f", 40, RUNNING)]).write(tmp_path / "p.html")
    assert texts(visit(tmp_path / "p.html"), "#endpoints .words") == ["60% waiting for the GIL 40% its own CPU"]


def test_the_timeline_is_stacked_by_state_and_marks_stalls(visit, start, tmp_path):
    target = start(interpreter("3.12"), "stalling.py")
    with Profiler(target.pid, mode="wall", max_hold=10) as profiler:
        recording = profiler.start_recording()
        wait_until(lambda: target.ask("nap(0.4)") and recording.profile().facts.stalls)
        wait_until(
            lambda: (
                target.ask("compute(0.05)") and Recorded.of(recording.profile()).sum("wall", "compute", state="running")
            )
        )
        recording.stop_and_write(tmp_path / "p.html")
    page = visit(tmp_path / "p.html")
    assert {"running", "blocked"} <= {*texts(page, "#states span")}
    has_colour = """(canvas, name) => {
        const wanted = getComputedStyle(document.querySelector(name)).backgroundColor;
        const {data} = canvas.getContext('2d').getImageData(0, 0, canvas.width, canvas.height);
        return data.some((_, at) => at % 4 === 0 && `rgb(${data[at]}, ${data[at + 1]}, ${data[at + 2]})` === wanted);
    }"""
    assert page.locator("#timeline").evaluate(has_colour, "#states .state-blocked")
    page.locator("#stalls").click()
    expect(page.locator("#incident")).to_contain_text(
        re.compile(r"Event loop stall, .* in (nap|compute) \(stalling.py:\d+\).*/checkout")
    )

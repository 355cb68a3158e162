"""The page, in a real Chromium."""

import time

import pytest
from playwright.sync_api import expect

from stillframe import Marker, Profiler
from stillframe.sampler.model.data import Timed
from stillframe.sampler.model.heap_use import HeapUse, History
from tests.harness import interpreter, made_profile, sampled, stillframe, wait_until
from tests.sampler import wall_profiles
from tests.sampler.formats.pages import choose, colour_at, name_at, point_at, rows, texts
from tests.sampler.native_profiles import ARROW, KERNEL, job

TRACE = "4bf92f3577b34da6a3ce929d0e0e4736"
SHOP = [
    ("main;checkout:5;discount:27", 490, {"endpoint": "/checkout", "tenant": "acme"}),
    ("main;checkout:5;discount:26", 110, {"endpoint": "/checkout", "tenant": "acme", "trace_id": TRACE}),
    ("main;checkout:6;sign@/usr/lib/python3.12/hashlib.py", 100, {"endpoint": "/checkout", "tenant": "acme"}),
    ("main;checkout:6;sign@/usr/lib/python3.12/hashlib.py", 100, {"endpoint": "/checkout", "tenant": "globex"}),
    ("main;search;search;match@/venv/site-packages/fuzzy.py", 200, {"endpoint": "/search", "tenant": "acme"}),
]


@pytest.fixture
def shop(visit, tmp_path):
    made_profile(SHOP).write(tmp_path / "p.html")
    return visit(tmp_path / "p.html")


def test_two_clicks_lead_from_a_tenant_and_an_endpoint_to_the_hot_line(shop):
    expect(shop.locator("#labels .value", has_text="/checkout")).to_contain_text("80.0%")
    choose(shop, "acme")
    choose(shop, "/checkout")
    expect(shop.locator("#share")).to_have_text("7.00 s, 70.0% of all")
    assert rows(shop, "lines")[0] == ("discount", "app.py:27", "70.0%", "70.0%")
    assert name_at(shop, 0.99, 2) == "checkout"
    expect(shop.locator("#labels .value", has_text="globex")).to_contain_text("12.5%")
    shop.go_back()
    expect(shop.locator("#share")).to_have_text("9.00 s, 90.0% of all")


def test_a_click_zooms_and_shows_the_functions_lines(shop):
    assert [name_at(shop, share, 2) for share in (0.79, 0.81)] == ["checkout", "search"]
    shop.locator("#flame").click(position=point_at(shop, 0.1, 2))
    assert [name_at(shop, share, 3) for share in (0.74, 0.76, 0.99)] == ["discount", "sign", "sign"]
    assert rows(shop, "lines") == [("checkout", "app.py:5", "0.0%", "60.0%"), ("checkout", "app.py:6", "0.0%", "20.0%")]


def test_search_gives_the_matched_share_and_counts_recursion_once(shop):
    before = colour_at(shop, 0.98, 2)
    shop.keyboard.press("/")
    shop.keyboard.type("SEARCH")
    expect(shop.locator("#matched")).to_have_text("Matched: 20.0%")
    assert rows(shop) == [("search", "app.py", "0.0%", "20.0%")] and colour_at(shop, 0.98, 2) != before


def test_the_inverted_graph_starts_from_the_innermost_functions(shop):
    shop.locator("#invert").click()
    assert [name_at(shop, 0.5, depth) for depth in (1, 2, 3)] == ["discount", "checkout", "main"]


def test_the_table_sorts_and_dependencies_are_told_apart(shop):
    assert rows(shop)[0] == ("discount", "app.py", "60.0%", "60.0%")
    shop.locator("#functions th button", has_text="Total").click()
    assert [name for name, *_ in rows(shop)][:3] == ["main", "checkout", "discount"]
    shop.locator("#functions th button", has_text="Function").click()
    assert (names := [name for name, *_ in rows(shop)]) == sorted(names)
    assert shop.locator("#functions tr.dependency button").all_text_contents() == ["match", "sign"]
    own, package = colour_at(shop, 0.5, 3), colour_at(shop, 0.98, 4)
    assert own[0] > own[2] and package[0] < package[2]


@pytest.mark.parametrize("pasted", [TRACE, f" {TRACE.upper()} ", f"00-{TRACE}-00f067aa0ba902b7-01"])
def test_a_trace_id_can_be_pasted(shop, pasted):
    shop.locator("#find").fill(pasted)
    assert rows(shop, "lines") == [("discount", "app.py:26", "100.0%", "100.0%")]
    shop.locator("#find").fill("f" * 32)
    expect(shop.locator("#empty")).to_contain_text(f"No sample has the trace id {'f' * 32}")
    expect(shop.locator("#results")).to_be_hidden()


def test_the_keyboard_does_it_all_and_the_fragment_keeps_the_view(shop, visit, tmp_path):
    light = shop.evaluate("getComputedStyle(document.body).backgroundColor")
    shop.locator("#labels .value", has_text="acme").press("Enter")
    for key in "t", "g", "ArrowDown", "ArrowDown", "ArrowRight", "Enter":
        shop.keyboard.press(key)
    again = visit(tmp_path / "p.html", shop.evaluate("location.hash"))
    expect(again.locator("#filters")).to_contain_text("tenant=acme")
    assert name_at(again, 0.01, 2) == "search"
    assert again.evaluate("getComputedStyle(document.body).backgroundColor") != light
    assert name_at(visit(tmp_path / "p.html", "#zoom=9999.x&function=-1&time=a_b&sort=%00"), 0.5, 0) == "all"


def test_hostile_names_are_shown_as_text(visit, tmp_path):
    names = ["</script><img src=x onerror=alert(1)>", "<!--<script>", "$data ${x} `", "__proto__", "a\u2028\udcffb"]
    made_profile([(f"{name}@{name}", 9 - at, {name: name}) for at, name in enumerate(names)]).write(tmp_path / "p.html")
    page = visit(tmp_path / "p.html")
    shown = [*names[:-1], r"a\u2028\udcffb"]
    assert [name for name, *_ in rows(page)] == shown
    for name in shown:
        page.locator("#labels .value", has_text=name).click()
        assert name_at(page, 0.5, 1) == name and page.locator("img").count() == 0
        page.locator("#reset").click()


def test_an_empty_profile_says_so(visit, tmp_path):
    made_profile([]).write(tmp_path / "p.html")
    expect(visit(tmp_path / "p.html").locator("#empty")).to_have_text("There are no samples here.")


def test_a_marker_or_a_drag_on_the_timeline_selects_a_range(visit, start, tmp_path):
    target = start(interpreter("3.12"), "phases.py")
    with Profiler(target.pid, rate=500) as profiler:
        recording = profiler.start_recording()
        for phase in "early", "late":
            target.ask(phase)
            began = time.monotonic_ns()
            time.sleep(0.3)
            wait_until(lambda: sampled(recording.profile(since=began)) > 20)  # noqa: B023
            profiler.add_marker(f"{phase} <b>", start=began)
        recording.stop_and_write(tmp_path / "p.html")
    target.kill()  # or it would spin while the browser works
    page = visit(tmp_path / "p.html")
    phases = page.locator("#labels details", has_text="phase").locator(".value > :first-child")

    def shown():
        """Time in which the helper had no CPU is unsampled, and has no phase."""
        return [text for text in phases.all_text_contents() if text != "(none)"]

    page.locator("#markers button", has_text="early <b>").click()
    assert shown() == ["early"]
    box = page.locator("#timeline").bounding_box()
    page.mouse.move(box["x"] + 0.85 * box["width"], box["y"] + 20)
    page.mouse.down()
    page.mouse.move(box["x"] + box["width"], box["y"] + 20)
    page.mouse.up()
    assert shown() == ["late"] and "time=" in page.url


def test_a_diff_is_red_where_it_grew_and_blue_where_it_shrank(visit, tmp_path):
    made_profile([("a", 200), ("b", 800), ("c", 500)]).write(tmp_path / "before.pb.gz")
    made_profile([("a", 800), ("b", 200), ("c", 510), ("d", 30)]).write(tmp_path / "after.pb.gz")
    stillframe("diff", "before.pb.gz", "after.pb.gz", "-o", "d.html", cwd=tmp_path)
    page = visit(tmp_path / "d.html")
    grew, shrank, same = (colour_at(page, share, 1) for share in (0.3, 0.6, 0.9))
    assert grew[0] > grew[2] + 50 and shrank[2] > shrank[0] + 50 and abs(same[0] - same[2]) < 15
    assert texts(page, "#functions tbody td:first-child") == [
        "+6.00 s +300% 2.00 s → 8.00 s",
        "-6.00 s -75% 8.00 s → 2.00 s",
        "+300 ms from 0 0 s → 300 ms",
        "~+100 ms +2% 5.00 s → 5.10 s",
    ]
    assert texts(page, "#functions tr:has(.status) .named") == ["new d app.py"]
    expect(page.get_by_text("before: before.pb.gz")).to_be_visible()


def test_native_frames_are_told_apart_and_fold_into_their_python_caller(visit, shop, tmp_path):
    expect(shop.locator("#fold")).to_be_hidden()
    expect(shop.locator("#legend")).not_to_contain_text("native")
    job().write(tmp_path / "n.html")
    page = visit(tmp_path / "n.html")
    assert rows(page, "lines")[0] == ("libz.so.1+0x1a00", "libz.so.1", "30.0%", "30.0%")
    expect(page.locator("#legend")).to_contain_text("nativegarbage collection")
    library, collector = colour_at(page, 0.25, 3), colour_at(page, 0.88, 4)
    assert library[2] > library[0] > library[1] and collector[0] > collector[1] + 80
    assert name_at(page, 0.5, 3).endswith("ScalarBinary<…>::Exec(…)")
    expect(page.locator("#flame")).to_have_attribute("title", f"{KERNEL}\n{ARROW}")

    page.keyboard.press("n")
    for folded in page, visit(tmp_path / "n.html", page.evaluate("location.hash")):
        assert {name: (own, total) for name, _, own, total in rows(folded)} == {
            "main": ("0.0%", "90.0%"),
            "pack": ("40.0%", "40.0%"),
            "query": ("10.0%", "20.0%"),
            "callback": ("10.0%", "10.0%"),
            "solve": ("10.0%", "10.0%"),
            "tidy": ("0.0%", "20.0%"),
            "[garbage collection]": ("20.0%", "20.0%"),
            "[native]": ("10.0%", "10.0%"),
        }
    assert rows(page, "lines")[0] == ("pack", "app.py:7", "30.0%", "30.0%")
    assert [name_at(page, 0.05, 1), name_at(page, 0.55, 3)] == ["[native]", "callback"]
    page.locator("#invert").click()
    assert [name_at(page, 0.5, depth) for depth in (1, 2)] == ["[garbage collection]", "tidy"]


def test_a_diff_marks_native_frames_and_folds_them_across_builds(visit, tmp_path):
    job().write(tmp_path / "before.pb.gz")
    job(packing=2, build_id="0bad").write(tmp_path / "after.pb.gz")
    stillframe("diff", "before.pb.gz", "after.pb.gz", "-o", "d.html", cwd=tmp_path)
    page = visit(tmp_path / "d.html")
    first = page.locator("#functions tbody tr").first
    expect(first).to_have_text("+3.00 s +100% 3.00 s → 6.00 s" * 2 + "libz.so.1+0x1a00 libz.so.1")
    expect(first).to_have_class("native")
    page.locator("#fold").click()
    expect(first).to_have_text("+3.00 s +75% 4.00 s → 7.00 s" * 2 + "pack app.py")


def test_the_timeline_marks_long_collections(visit, tmp_path):
    profile, second = made_profile([]), 10**9
    data = profile._data
    for at in range(10):
        data.add_timed(Timed(at * second, 1, data.call(0, f"f{at}", "a.py", 1, 1), 0, (1, 10**7)))
    data.markers = [
        Marker("garbage collection", 2 * second, 2 * second + 10**7, {"generation": 0, "thread": 7}),
        Marker("garbage collection", 5 * second, 5 * second + 5 * 10**8, {"generation": 2, "thread": 7}),
    ]
    profile.write(tmp_path / "p.html")
    page = visit(tmp_path / "p.html")
    said, width = page.locator("#collections"), page.locator("#timeline").bounding_box()["width"]
    expect(said).to_have_text("2 long garbage collections, 510 ms")
    page.locator("#timeline").hover(position={"x": 0.2 * width - 1, "y": 6})
    expect(page.locator("#incident")).to_have_text(
        "Garbage collection, generation 0, thread 7: at least 10.0 ms, from 2.000 s"
    )
    said.click()
    assert [name for name, *_ in rows(page)] == ["f5"] and page.locator("#markers button").count() == 0


def test_idle_time_is_set_aside_until_it_is_asked_for(visit, tmp_path):
    wall_profiles.wall_profile(wall_profiles.SHOP).write(tmp_path / "p.html")
    page = visit(tmp_path / "p.html")
    expect(page.locator("#idleness")).to_have_text("27.0 s (90.0%) of waiting for work is set aside.")
    expect(page.locator("#labels .value", has_text="/checkout")).to_contain_text("66.7%")
    assert "next_job" not in [name for name, *_ in rows(page)]
    choose(page, "work")
    assert rows(page)[0] == ("next_job", "app.py", "100.0%", "100.0%")
    page.go_back()
    page.locator("#idle").click()
    page.reload()
    assert rows(page)[0] == ("next_job", "app.py", "90.0%", "90.0%")


def test_a_page_with_nothing_but_idle_time_shows_it(visit, tmp_path):
    wall_profiles.wall_profile(wall_profiles.SHOP[-1:]).write(tmp_path / "p.html")
    page = visit(tmp_path / "p.html")
    expect(page.locator("#idleness")).to_contain_text("Every thread was waiting for work")
    assert rows(page)[0][0] == "next_job"


def test_a_heap_profile_draws_its_sizes_over_time_and_no_other_profile_does(visit, shop, tmp_path):
    profile, mebibytes = made_profile(SHOP), 1 << 20
    history = History((0, 1000, 2000, 4000), *((0, size * mebibytes, size * mebibytes, 0) for size in (200, 300)))
    profile._data.facts = profile.facts._replace(heap=HeapUse(history=history))
    profile.write(tmp_path / "heap.html")
    page = visit(tmp_path / "heap.html")
    expect(page.locator("#sizes-key")).to_have_text("Highest point: heap about 200 MiB resident 300 MiB")
    is_drawn = """(canvas, [x, y]) => {
        const copy = new OffscreenCanvas(1, 1).getContext('2d');
        copy.drawImage(canvas, -Math.floor(x * canvas.width), -Math.floor(y * canvas.height));
        return copy.getImageData(0, 0, 1, 1).data[3] > 0;
    }"""
    places = [0.4, 0.5], [0.4, 0.15], [0.9, 0.5]  # in the heap, between the two sizes, and after their fall
    assert [page.locator("#sizes").evaluate(is_drawn, each) for each in places] == [True, False, False]
    page.locator("#sizes").hover(position={"x": page.locator("#sizes").bounding_box()["width"] - 5, "y": 20})
    expect(page.locator("#sizes-key")).to_have_text("At 4.00 s: heap about 0 B resident 0 B")
    expect(shop.locator("#memory")).to_be_hidden()

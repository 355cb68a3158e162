"""The page's controls: each does what was asked, one step at a time, and never leaves the user with a blank."""

import uuid

import pytest
from playwright.sync_api import expect

from stillframe import Profile
from stillframe.sampler.model.data import Timed
from tests.harness import made_profile, report
from tests.sampler.formats.pages import choose, name_at, point_at, rows, texts

TRACE = "4bf92f3577b34da6a3ce929d0e0e4736"
SHOP = [("main;checkout;discount", 600, {"endpoint": "/checkout"}), ("main;search", 400, {"endpoint": "/search"})]


@pytest.fixture
def page_of(visit, tmp_path):
    def page_of(profile, fragment=""):
        profile.write(tmp_path / "p.html")
        return visit(tmp_path / "p.html", fragment)

    return page_of


def test_back_undoes_one_step_at_a_time_and_never_the_theme(page_of):
    page = page_of(made_profile(SHOP))
    search, root = page.locator("#search"), page.locator("html")
    search.press_sequentially("sea")
    page.go_back()
    expect(search).to_have_value("")
    page.locator("#reset").click()
    page.locator("#flame").click(position=point_at(page, 0.5, 0))
    for _ in range(2):
        page.locator("#flame").click(position=point_at(page, 0.1, 2))
    search.press_sequentially("disc")
    page.locator("#theme").click()
    page.go_back()
    expect(search).to_have_value("")
    assert name_at(page, 0.9, 2) == "checkout" and root.get_attribute("data-theme") == "dark"
    page.go_back()
    expect(page.locator("#chosen")).to_have_count(0)
    assert name_at(page, 0.9, 2) == "search" and root.get_attribute("data-theme") == "dark"
    page.go_back()
    assert page.url == "about:blank"


def test_typing_that_undoes_itself_is_no_step(page_of):
    page = page_of(made_profile(SHOP))
    choose(page, "/search")
    for key in "x", "Backspace":
        page.locator("#search").press(key)
    page.go_back()
    expect(page.locator("#share")).to_have_text("10.0 s")


@pytest.mark.parametrize("recorded", [TRACE.upper(), str(uuid.UUID(TRACE))])
def test_an_id_is_found_however_it_was_recorded(page_of, tmp_path, recorded):
    profile = made_profile([*SHOP, ("traced", 100, {"trace_id": recorded})])
    page = page_of(profile)
    for pasted in TRACE, recorded:
        page.locator("#reset").click()
        page.locator("#find").fill(pasted)
        assert [name for name, *_ in rows(page)] == ["traced"]
    profile.write(path := tmp_path / "p.pb.gz")
    assert report(path, path, "--where", f"trace_id={TRACE}")["total"] == 2 * 10**9


def test_a_range_is_what_was_typed(page_of):
    profile = made_profile([], seconds=20)
    for second in range(20):
        labels = profile._data.label_set([("half", "odd" if second % 2 else "even")])
        profile._data.add_timed(Timed(second * 10**9, 1, profile._data.call(0, "f", "a.py", 1, 1), labels, (1, 10**7)))
    page = page_of(profile)
    start, end, share = (page.locator(each) for each in ("#from", "#to", "#share"))
    start.press_sequentially("2.5")
    end.click()
    page.keyboard.type("1")
    expect(page.locator("#empty")).to_contain_text("The range ends before it begins.")
    page.keyboard.type("2,5 s")
    choose(page, "odd")
    assert texts(page, "#filters button") == ["× half=odd", "× 2.50 to 12.50 s"]  # noqa: RUF001
    expect(share).to_have_text("50.0 ms, 25.0% of all")
    end.fill("soon")
    expect(page.locator("#mistyped")).to_be_visible()
    page.go_back()
    expect(end).to_have_value("12.5")
    page.go_forward()
    expect(page.locator("#filters")).to_contain_text("half=odd")
    start.fill("")
    expect(share).to_have_text("60.0 ms, 30.0% of all")
    end.fill("")
    expect(share).to_have_text("100 ms, 50.0% of all")
    assert "time=" not in page.url


def test_an_empty_table_says_why_and_offers_a_way_out(page_of):
    page = page_of(made_profile(SHOP))
    page.locator("#functions").get_by_role("button", name="discount").click()
    choose(page, "/search")
    expect(page.locator("#details")).to_contain_text("discount has no samples here.")
    page.get_by_role("button", name="Show all lines").click()
    assert rows(page, "lines")[0][0] == "search"
    page.locator("#search").fill("nothing")
    expect(page.locator("#listing")).to_contain_text("No function or file here matches “nothing”.")
    page.get_by_role("button", name="Clear the search").click()
    assert len(rows(page)) == 2


def test_a_link_names_the_same_function_and_zoom_in_another_profile(page_of):
    page = page_of(made_profile(SHOP))
    page.locator("#flame").click(position=point_at(page, 0.9, 2))
    later = page_of(made_profile([("other;main", 900), *SHOP[::-1]]), page.evaluate("location.hash"))
    assert texts(later, "#chosen h2") == ["search app.py"] and name_at(later, 0.01, 2) == "search"


def test_a_heap_page_gives_bytes_for_each_label(page_of):
    profile = Profile([("inuse_objects", "count"), ("inuse_space", "bytes")])
    for tenant, size in ("acme", 3 << 20), ("globex", 1 << 20):
        profile.add([("load", "app.py", 1)], (1, size), {"tenant": tenant})
    assert texts(page_of(profile), "#labels .value") == ["acme 3.00 MiB 75.0%", "globex 1.00 MiB 25.0%"]

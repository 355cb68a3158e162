"""--app, --callers, several --by and the forms of --where, and what the summary leads and ends with."""

import json
import re
import time
from importlib import import_module

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stillframe import Profile, ProfileError, Profiler
from stillframe.sampler.cli.arguments.command_line import parse
from stillframe.sampler.cli.display.summary import summarize
from stillframe.sampler.model.application import without_libraries
from stillframe.sampler.model.frames import file_names
from tests.harness import interpreter, made_profile, sampled, stillframe, times_of, wait_until
from tests.sampler.native_profiles import job
from tests.sampler.wall_profiles import SHOP as WALL_SHOP
from tests.sampler.wall_profiles import wall_profile

S = 10**9
DJANGO, LIB = "/venv/lib/python3.12/site-packages/django", "/usr/lib/python3.12"
SERVER = (
    f"<module>@/venv/bin/gunicorn;run@/venv/lib/python3.12/site-packages/gunicorn/app.py;handle@{DJANGO}/core/base.py"
)
QUERY = f"get@{DJANGO}/db/models/query.py;Model.__init__@{DJANGO}/db/models/base.py"
ACME, GLOBEX = {"tenant": "acme"}, {"tenant": "globex"}
ORDERS, HEALTH = {"endpoint": "/api/orders"}, {"endpoint": "/health"}
SHOP = [
    (f"{SERVER};orders:5;describe:12;{QUERY}", 400, ORDERS | ACME),
    (f"{SERVER};orders:5;describe:12;get@{DJANGO}/db/models/query.py;copy@{LIB}/copy.py", 200, ORDERS | GLOBEX),
    (f"{SERVER};orders:5;describe:12;{QUERY};Order.__init__:30", 50, ORDERS | ACME),
    (f"{SERVER};orders:5;describe:13;__create_fn__.<locals>.__init__@<string>", 50, ORDERS | ACME),
    (f"{SERVER};health:20;describe:13", 100, HEALTH | ACME),
    (f"{SERVER};dumps@{LIB}/json/__init__.py", 200),
]


@pytest.fixture
def said(written, capsys):
    """Runs a command in this process, on p.pb.gz, as starting Python would take longer than the work."""
    written("p.pb.gz", SHOP)

    def said(command, *words):
        assert import_module(f"stillframe.sampler.cli.commands.{command}").run(parse([command, *words])) == 0
        text = capsys.readouterr().out
        return json.loads(text) if "--json" in words else text

    return said


def test_app_charges_libraries_to_the_line_that_called_them_and_loses_nothing(said):
    (group,) = said("report", "p.pb.gz", "--app", "--json")["groups"]
    rows = [(each["function"], each["line"], each["self"] / S, each["total"] / S) for each in group["functions"]]
    assert rows[:4] == [
        ("describe", 12, 6, 6.5),
        ("[library: django]", 0, 2, 2),
        ("describe", 13, 1.5, 1.5),
        ("Order.__init__", 30, 0.5, 0.5),
    ]
    assert sum(row[2] for row in rows) == 10 and {row[0] for row in rows[4:]} == {"orders", "health"}
    assert "--app" in said("report", "p.pb.gz") and "--app" not in said("report", "p.pb.gz", "--app", "-o", "a.pb.gz")
    assert Profile.load("a.pb.gz").total == 10 * S and "django/" not in Profile.load("a.pb.gz").text("folded")


def test_app_folds_native_frames_and_keeps_the_collector_apart(said):
    job().write("n.pb.gz")
    (group,) = said("report", "n.pb.gz", "--app", "--json")["groups"]
    assert not any("native" in each for each in group["functions"])
    assert times_of(group)["[garbage collection]"] == (2 * S, 2 * S) and times_of(group)["[native]"] == (S, S)


FRAMES = "own", f"lib@{DJANGO}/a.py", f"std@{LIB}/b.py", "[garbage collection]", "[truncated]"


@given(st.lists(st.lists(st.sampled_from(FRAMES), min_size=1, max_size=6), max_size=6))
def test_folding_keeps_the_applications_totals(stacks):
    profile = Profile()
    for stack in stacks:
        profile.add([(*f"{each}@{'' if '[' in each else 'a.py'}".split("@")[:2], 1) for each in stack])
    after = [
        ([each.function for each in x.stack], x.values[0])
        for x in Profile._of(without_libraries(profile._data)).samples()
    ]
    assert sum(count for _, count in after) == len(stacks) and not any({"lib", "std"} & {*names} for names, _ in after)
    assert sum(count * names.count("own") for names, count in after) == sum(each.count("own") for each in stacks)


def test_app_says_so_if_there_is_no_application(written):
    stderr = stillframe("report", written("q.pb.gz", SHOP[-1:]), "--app").stderr
    assert "no frame here is the application's" in stderr


@pytest.mark.parametrize(
    "name", ["describe", " describe() ", "app.py:describe", "describe (/srv/app.py:12)", "des…ibe (…pp.py)"]
)
def test_callers_shows_who_calls_a_function_and_what_it_calls(said, name):
    (group,) = said("report", "p.pb.gz", "--callers", name, "--json")["groups"]
    assert times_of(group) == {"describe": (S, 8 * S)}
    assert [(each["function"], each["total"] / S) for each in group["callers"]] == [("orders", 7), ("health", 1)]
    assert [(each["function"][-8:], each["total"] / S) for each in group["callees"]] == [
        ("get", 6.5),
        ("__init__", 0.5),
    ]
    text = said("report", "p.pb.gz", "--callers", name, "--lines")
    assert re.search(
        r"called by\n +7.00 s  70.0%  orders \(/srv/app.py:5\)\n.*calls\n +6.50 s  65.0%  get ", text, re.S
    )


def test_a_recursive_call_counts_once_for_each_sample(said, written):
    (group,) = said("report", written("r.pb.gz", [("main;f;g;f;g;f;h", 100)]), "--callers", "f", "--json")["groups"]
    neighbours = [(role, each["function"], each["total"]) for role in ("callers", "callees") for each in group[role]]
    assert neighbours == [("callers", "g", S), ("callers", "main", S), ("callees", "h", S), ("callees", "g", S)]


def test_an_unknown_function_is_an_error_that_names_similar_ones(said):
    for words in ["report", "p.pb.gz"], ["diff", "p.pb.gz", "p.pb.gz"]:
        with pytest.raises(
            ProfileError, match=r"none of the chosen samples has the function Describ of --callers.* are describe"
        ):
            said(*words, "--callers", "Describ")


def test_several_by_make_a_table_of_their_labels(said):
    words = "report", "p.pb.gz", "--by", "endpoint", "--by", "tenant"
    groups = said(*words, "--json")["groups"]
    assert [(each["labels"], each["total"] / S) for each in groups] == [
        (ORDERS | ACME, 5),
        (ORDERS | GLOBEX, 2),
        ({"endpoint": None, "tenant": None}, 2),
        (HEALTH | ACME, 1),
    ]
    assert {*groups[0]} == {*said(*words[:4], *words[2:4], "--json")["groups"][0]} ^ {"labels"}
    table = [" ".join(line.split()) for line in said(*words).splitlines()[2:7]]
    assert table == [
        "endpoint \\ tenant acme globex (none) all",
        "/api/orders 5.00 s 2.00 s - 7.00 s",
        "(none) - - 2.00 s 2.00 s",
        "/health 1.00 s - - 1.00 s",
        "all 6.00 s 2.00 s 2.00 s 10.0 s",
    ]


def test_a_table_adds_up_its_lesser_columns(said, written):
    many = written("m.pb.gz", [("f", 100 * at, HEALTH | {"tenant": f"t{at}"}) for at in range(1, 9)])
    assert re.search(
        r"t4  \(3 more\) +all\n/health .* 4.00 s +6.00 s  36.0 s\n",
        said("report", many, "--by", "endpoint", "--by", "tenant"),
    )


def test_requests_take_several_by(said):
    wall_profile(WALL_SHOP).write("w.pb.gz")
    found = said("report", "w.pb.gz", "--requests", "--by", "endpoint", "--by", "trace_id", "--json")["requests"]
    assert [(each["labels"], each["total"]) for each in found][1] == ({"endpoint": "/export", "trace_id": "b2"}, S)


@pytest.mark.parametrize(
    ("conditions", "seconds"),
    [
        (["tenant!=acme"], 4),
        (["tenant != acme", "tenant!=globex"], 2),
        (["endpoint~/api/*"], 7),
        (["endpoint~*"], 8),
        (["endpoint!~/api/*"], 3),
        (["endpoint~/api/*", "endpoint=/health", "tenant!=globex"], 6),
        (["endpoint~/api"], 0),
    ],
)
def test_where_excludes_and_matches(said, conditions, seconds):
    flags = [word for each in conditions for word in ("--where", each)]
    assert said("report", "p.pb.gz", "p.pb.gz", *flags, "--json")["total"] == 2 * seconds * S
    assert said("diff", "p.pb.gz", "p.pb.gz", *flags, "--json")["total"]["after"] == seconds * S


def test_diff_takes_the_same_flags_and_sorts_by_total(said, written):
    slower = [(stack, count * (1 + ("copy" in stack) * 3), *labels) for stack, count, *labels in SHOP]
    words = "diff", "p.pb.gz", written("q.pb.gz", slower)
    assert re.search(r"function\n +\+6.00 s +7.50 s +13.5 s +\+6.00 s  describe ", said(*words, "--app"))
    text = said(*words, "--app", "--sort", "total", "--where", "endpoint~/api/*")
    assert "Only samples with endpoint~/api/*." in text and re.search(
        r"\+6.00 s +7.00 s +13.0 s +~\+0 s  orders ", text
    )
    assert re.search(
        r"/api/orders +~\+0 s +\+6.00 s +- +\+6.00 s\n", said(*words, "--by", "endpoint", "--by", "tenant")
    )
    group = said(*words, "--callers", "get", "--by", "endpoint", "--by", "tenant", "--json")["groups"][0]
    assert group["labels"] == ORDERS | GLOBEX and [each["function"] for each in group["functions"]] == ["get"]
    assert [(each["function"], each["total"]["after"] / S) for each in group["callers"] + group["callees"]] == [
        ("describe", 8),
        ("copy", 8),
    ]


def test_top_takes_the_same_flags(start):
    target = start(interpreter("3.12"), "busy.py", 1, 2)
    flags = "--mode", "wall", "--by", "tenant", "--by", "thread_name", "--where", "thread_name!=parked-0", "--app"
    text = stillframe("top", "--pid", target.pid, "-d", 0.5, "--callers", "park", *flags).stdout
    assert "Only samples with thread_name!=parked-0" in text and text.count("thread_name=") == text.count("Process")
    assert re.search(r"\(no tenant\), thread_name=parked-1\n.* park +\S*busy.py:\d+\n", text) and "Event" not in text


def test_the_summary_leads_with_the_applications_lines_and_names_files_and_labels_that_differ():
    samples = [(stack, count, {"region": "eu", **each}) for stack, count, each in SHOP[:-1]]
    own, _, libraries = summarize(made_profile(samples, seconds=8)._data).partition("Hottest in libraries")
    assert re.search(
        r"All with region=eu\n.*/api/orders\n +75.0%  describe \(app.py:12\) +tenant=acme 67%, tenant=globex 33%\n", own
    )
    assert "endpoint=/health, tenant=acme\n    12.5%  describe (app.py:13)\n" in own and "django" not in own
    assert "50.0%  Model.__init__ (django/db/models/base.py)   under describe (app.py:12)\n" in libraries
    assert "Next" not in libraries


def test_without_an_application_the_summary_lists_the_libraries_functions():
    assert "100.0%  dumps (json/__init__.py)" in summarize(made_profile(SHOP[-1:], seconds=2)._data)


def test_files_are_told_apart():
    files = "/a/shop/views.py", "/a/blog/views.py", "/b/blog/views.py", "/a/main.py", f"{LIB}/json/tool.py"
    assert [*file_names(files).values()] == [
        "shop/views.py",
        "a/blog/views.py",
        "b/blog/views.py",
        "a/main.py",
        "json/tool.py",
    ]
    assert [*file_names(["/a/b/main.py", "/a/b/__init__.py", "<string>"]).values()] == [
        "main.py",
        "b/__init__.py",
        "<string>",
    ]


def test_the_summary_ends_with_wall_mode_if_most_of_the_time_was_not_cpu():
    assert summarize(made_profile(SHOP, seconds=50)._data).endswith(
        "Next: the program was on a CPU for only 20% of the time. --mode wall shows what it waited for.\n"
    )


@pytest.mark.parametrize(
    ("work", "is_c"),
    [("zlib.compress(data)", True), ("pass", False), ("data = [each * each % 7 for each in range(99)]", False)],
)
def test_the_summary_ends_with_native_only_if_the_time_went_into_c(spawn, work, is_c):
    program = f"import os, zlib\ndata = os.urandom(1 << 18)\nprint(0, flush=True)\nwhile True:\n    {work}"
    target = spawn(interpreter("3.12"), "-c", program)
    target.hear()
    with Profiler(target.pid, rate=1000) as profiler, profiler.start_recording() as recording:
        wait_until(lambda: time.sleep(0.05) or sampled(recording.profile()) >= 100)
        assert ("--native" in summarize(recording.profile()._data)) == is_c

"""`report` and `diff`, and the operations on profiles behind them."""

import json

import pytest

from stillframe import Profile, ProfileError
from tests.harness import made_profile, report, stillframe, times_of

S = 10**9
SHOP = [
    ("main;checkout;discount:27", 600, {"endpoint": "/checkout", "tenant": "acme"}),
    ("main;checkout", 100, {"endpoint": "/checkout", "tenant": "globex"}),
    ("main;search;search", 200, {"endpoint": "/search", "tenant": "acme"}),
    ("main", 100),
]


@pytest.fixture
def written(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def written(name, *arguments):
        made_profile(*arguments).write(name)
        return name

    return written


def test_report_gives_self_and_total_time_and_counts_recursion_once(written):
    found = report(written("p.pb.gz", SHOP))
    (group,) = found.pop("groups")
    assert found == {"type": "cpu", "unit": "nanoseconds", "total": 10 * S} and group["label"] is None
    assert group["functions"][0] == {"function": "discount", "file": "/srv/app.py", "self": 6 * S, "total": 6 * S}
    assert times_of(group) == {
        "discount": (6 * S, 6 * S),
        "search": (2 * S, 2 * S),
        "main": (S, 10 * S),
        "checkout": (S, 7 * S),
    }
    assert (
        "6.00 s  60.0%     6.00 s  60.0%  discount (/srv/app.py:27)"
        in stillframe("report", "p.pb.gz", "--lines").stdout
    )


def test_report_merges_groups_and_filters(written):
    files = written("a.pb.gz", SHOP), written("b.pb.gz", SHOP[:1])
    totals = [(each["label"], each["total"] // S) for each in report(*files, "--by", "endpoint")["groups"]]
    assert totals == [("/checkout", 13), ("/search", 2), (None, 1)]
    assert report(*files, "--where", "tenant=acme", "--where", " endpoint = /search")["total"] == 2 * S
    assert report(*files, "--where", "tenant=acme", "--where", "tenant=globex")["total"] == 15 * S
    assert report(*files, "--type", "Samples")["total"] == 1600


def test_a_label_that_is_not_there_is_named_with_those_that_are(written):
    done = stillframe("report", written("p.pb.gz", SHOP), "--by", "Tenant", "--where", "endpoint=/cart")
    assert "no sample has the label Tenant. There are endpoint, tenant" in done.stderr
    assert "no sample has endpoint=/cart. There are /checkout, /search" in done.stderr


def test_report_converts_what_it_selected_with_labels_as_root_frames_on_request(written, tmp_path):
    flags = "--where", "endpoint=/search", "--root-label", "tenant", "-o", "q.folded", "-o", "q.pb.gz"
    stillframe("report", written("p.pb.gz", SHOP), *flags)
    assert (tmp_path / "q.folded").read_text() == "tenant=acme;" + "main (/srv/app.py:1);" + ";".join(
        ["search (/srv/app.py:1)"] * 2
    ) + " 200\n"
    assert report("q.pb.gz")["total"] == 2 * S


@pytest.mark.parametrize("command", ["report", "diff"])
def test_profiles_of_different_types_are_not_combined(written, command):
    said = stillframe(command, written("p.pb.gz", SHOP), written("p.folded", SHOP), status=1).stderr
    assert "p.pb.gz has samples/count, cpu/nanoseconds, and p.folded has samples/count." in said


def test_the_library_loads_merges_filters_and_groups(written):
    profile = Profile.load(written("p.pb.gz", SHOP))
    assert profile.merge(profile, profile).total == 30 * S and profile.total == 10 * S
    assert profile.filter(tenant="acme", endpoint="/search").total == 2 * S and profile.filter(tenant=None).total == S
    assert {key: each.total // S for key, each in profile.group_by("tenant").items()} == {
        "acme": 8,
        "globex": 1,
        None: 1,
    }
    with pytest.raises(ProfileError, match="different types"):
        profile.merge(Profile())


def test_diff_normalizes_by_duration_ranks_and_marks_noise(written):
    before = written("before.pb.gz", [("steady", 2000), ("grows", 400, {"tenant": "acme"}), ("shrinks", 800)], 20)
    after = written("after.pb.gz", [("steady", 1020), ("grows", 700, {"tenant": "acme"}), ("shrinks", 100)], 10)
    (group,) = json.loads(stillframe("diff", before, after, "--json").stdout)["groups"]
    assert [(each["function"], *each["self"].values()) for each in group["functions"]] == [
        ("grows", 2 * S, 7 * S, False),
        ("steady", 10 * S, 10.2 * S, True),
        ("shrinks", 4 * S, S, False),
    ]
    text = stillframe("diff", before, after, "--by", "tenant").stdout
    assert "~+200 ms" in text and "tenant=acme: 2.00 s -> 7.00 s (+250.0%)" in text


def test_a_threshold_sets_the_status_and_noise_never_trips_it(written):
    before = written("before.pb.gz", [("a", 500), ("b", 500)])
    slower, same = written("slower.pb.gz", [("a", 800), ("b", 500)]), written("same.pb.gz", [("a", 530), ("b", 500)])
    assert "a (/srv/app.py) grew by 30.0%" in stillframe("diff", before, slower, "--threshold", "10%", status=1).stderr
    stillframe("diff", before, slower, "--threshold", "31")
    stillframe("diff", slower, before, "--threshold", "0")
    stillframe("diff", before, same, "--threshold", "1%")
    assert "share or a percentage" in stillframe("diff", before, same, "--threshold", "0.1", status=2).stderr


def test_diff_follows_a_file_into_a_new_releases_directory(written):
    files = [written(f"{release}.pb.gz", [(f"work@/releases/{release}/shop/app.py", 500)]) for release in "ab"]
    (group,) = json.loads(stillframe("diff", *files, "--json").stdout)["groups"]
    assert [each["self"] for each in group["functions"]] == [{"before": 5 * S, "after": 5 * S, "noise": True}]

"""`report`, and the operations on profiles behind it."""

import pytest

from stillframe import Profile, ProfileError
from tests.harness import report, stillframe, times_of

S = 10**9
SHOP = [
    ("main;checkout;discount:27", 600, {"endpoint": "/checkout", "tenant": "acme"}),
    ("main;checkout", 100, {"endpoint": "/checkout", "tenant": "globex"}),
    ("main;search;search", 200, {"endpoint": "/search", "tenant": "acme"}),
    ("main", 100),
]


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

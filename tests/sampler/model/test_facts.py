"""A profile's facts survive files, filters and merging."""

import json

from stillframe import Profile
from stillframe.sampler.model.facts import Facts, Method
from tests.harness import go_pprof, report, stillframe

TROUBLED = Facts(
    methods=(Method("0.1.0", "cpu"),),
    taken=60,
    drops={"torn": 40},
    rates_asked=(100.0,),
    rate=99.0,
    ticked_time=10**9,
    lost_start=2 * 10**9,
    unrecorded=7,
)


def test_facts_survive_a_file_a_merge_a_filter_and_go_pprof(written, tmp_path):
    troubled = written("a.pb.gz", [("a", 60, {"tenant": "acme"})], **TROUBLED._asdict())
    plain = written("b.pb.gz", [("a", 40)], taken=40, rates_asked=(10.0,), rate=9.0, ticked_time=2 * 10**9)
    assert Profile.load(troubled).facts == TROUBLED and Profile.load(troubled).lost_start
    said = stillframe("report", troubled, plain, "--where", "tenant=acme", "-o", "both.pb.gz").stdout
    assert all(
        f"  {each}" in said for each in ("incomplete: 27%", "samples: 100 taken, 47", "start lost", "table full: 7")
    )
    go_pprof("-proto", "-output", "again.pb.gz", "both.pb.gz")
    both = Profile.load("again.pb.gz")
    assert both.facts == TROUBLED._replace(parts=2, taken=100, rates_asked=(10, 100), rate=39, ticked_time=3 * 10**9)
    assert "#stillframe" not in go_pprof("-top", "both.pb.gz") + "".join(both.comments)
    facts = json.dumps(both.facts.as_json(), separators=(",", ":"))
    assert all(facts in both.text(name) for name in ("html", "gecko", "speedscope"))
    assert report("both.pb.gz")["facts"] == json.loads(facts)

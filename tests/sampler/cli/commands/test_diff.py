"""`diff`: its scale, its noise, what it marks, and its verdict."""

import io
import json
import subprocess
from contextlib import redirect_stdout

import pytest

from stillframe import HeapProfiler, Profile
from stillframe.sampler.cli.arguments.command_line import parse
from stillframe.sampler.cli.commands.diff import run
from stillframe.sampler.model.comparison.overlay import overlay
from tests.chance import estimate_near
from tests.harness import STILLFRAME, TARGETS, interpreter, made_profile, stillframe

S, MB = 10**9, 10**6
SPINNING = """import sys, time
def spin(seconds):
    end = time.process_time() + seconds
    while time.process_time() < end: sum(range(2000))
def steady(): spin(0.3)
def changed(): spin(float(sys.argv[1]))
steady(), changed()"""


def diff(*arguments):
    """Runs `diff --json` in this process, as starting Python would take longer than the comparison."""
    with redirect_stdout(io.StringIO()) as printed:
        assert run(parse(["diff", *map(str, arguments), "--json"])) == 0
    return json.loads(printed.getvalue())


def by_name(group):
    return {each["function"]: each for each in group["functions"]}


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


def test_two_whole_runs_are_compared_as_they_are_and_the_function_that_slowed_is_named(spawn, tmp_path):
    files = [tmp_path / f"{seconds}.pb.gz" for seconds in (0.1, 0.5)]
    for path, seconds in zip(files, (0.1, 0.5), strict=True):
        stillframe("record", "-r", 1000, "-o", path, "--", interpreter("3.12"), "-c", SPINNING, seconds)
    found = diff(*files)
    functions = by_name(found["groups"][0])
    assert (found["scaled_by"], found["scale"], found["moved_together"]) == ("none", 1, False)
    assert found["total"]["after"] - found["total"]["before"] == pytest.approx(0.4 * S, abs=0.1 * S)
    assert not functions["changed"]["total"]["noise"] and not found["total"]["noise"]
    done = stillframe("diff", *files, "--threshold", "5%", status=1)
    assert "Most of that is in changed" in done.stderr
    assert done.stdout.startswith(f"before: {files[0]}, ") and "with no scaling: both cover whole runs" in done.stdout


def test_any_other_pair_is_scaled_by_duration_unless_scale_says_otherwise(written):
    whole, part = written("whole.pb.gz", [("a", 500)], 5, whole_runs=1), written("part.pb.gz", [("a", 800)], 10)
    longer = written("longer.pb.gz", [("a", 800)], 10, whole_runs=1)
    stillframe("report", whole, whole, "-o", "twice.pb.gz")
    for arguments, basis, before in [
        ((whole, part), "duration", 10),
        ((whole, part, "--scale", "None"), "none", 5),
        ((whole, longer, "--scale", "duration"), "duration", 10),
        ((whole, longer, "--scale", "total"), "total", 8),
        (("twice.pb.gz", longer), "runs", 5),
    ]:
        found = diff(*arguments)
        assert (found["scaled_by"], found["total"]["before"]) == (basis, before * S)
    folded = written("p.folded", [("a", 1)])
    assert "no duration to scale by" in stillframe("diff", folded, folded, "--scale", "duration", status=1).stderr


def test_every_output_begins_with_the_files_the_filters_and_the_scale(written, tmp_path):
    files = [written(f"{name}.pb.gz", [("a", 500, {"tenant": "acme"})], each) for name, each in (("x", 5), ("y", 10))]
    text = stillframe("diff", *files, "--where", "tenant=acme", "-o", "d.html").stdout
    head = text.partition("\n\n")[0].splitlines()
    assert head[:3] == ["before: x.pb.gz, 5.00 s", "after: y.pb.gz, 10.0 s", "Only samples with tenant=acme."]
    assert head[3].startswith("Before is scaled by 2, to the duration of after.")
    assert json.dumps(head, separators=(",", ":"))[:-1] in (tmp_path / "d.html").read_text()
    found = diff(*files, "--where", "tenant=acme")
    assert (found["before"]["name"], found["after"]["name"], found["where"]) == (*files, {"tenant": ["acme"]})


@pytest.mark.parametrize(
    "flags", [("--where", "Endpoint=/x"), ("--where", "endpoint=/X"), ("--by", "Endpoint")], ids=" ".join
)
def test_a_threshold_on_a_mistyped_label_fails(written, flags):
    path = written("p.pb.gz", [("a", 500, {"endpoint": "/x"})])
    assert "--threshold cannot judge" in stillframe("diff", path, path, *flags, "--threshold", 5, status=1).stderr


def test_a_threshold_that_the_samples_cannot_resolve_is_said_to_be_so(written):
    few, many = (written(f"{count}.pb.gz", [("a", count)]) for count in (200, 20_000))
    assert "would have to grow by 30%" in stillframe("diff", few, few, "--threshold", 5).stderr
    assert not stillframe("diff", many, many, "--threshold", 5).stderr


def test_a_group_that_kept_its_shape_may_have_other_traffic_and_functions_are_new_or_gone(written):
    def shop(busy, dominant, helper):
        return [
            ("view;query", 700 * busy, {"endpoint": "/busy"}),
            ("view;render", 300 * busy + 9, {"endpoint": "/busy"}),
            ("view;query", 900 * dominant, {"endpoint": "/slow"}),
            ("view;render", 100, {"endpoint": "/slow"}),
            (f"view;{helper};query", 300, {"endpoint": "/other"}),
            (f"view;rare_{helper}", 1, {"endpoint": "/other"}),
        ]

    files = written("before.pb.gz", shop(1, 1, "old")), written("after.pb.gz", shop(2, 3, "young"))
    groups = {each["label"]: each for each in diff(*files, "--by", "endpoint")["groups"]}
    assert [label for label, each in groups.items() if each["moved_together"]] == ["/busy"]
    marked = {name: each["status"] for name, each in by_name(groups["/other"]).items() if each["status"]}
    assert marked == {"old": "gone", "young": "new"}
    text = stillframe("diff", *files, "--by", "endpoint").stdout
    assert (
        text.count("its traffic") == 1 and "young (/srv/app.py)  [new]" in text and "old (/srv/app.py)  [gone]" in text
    )


def test_the_callers_of_new_work_do_not_fill_the_table(written):
    stack = ";".join(f"layer{number}" for number in range(20)) + ";work"
    files = written("before.pb.gz", [("a", 500)]), written("after.pb.gz", [("a", 500), (stack, 500)])
    text = stillframe("diff", *files).stdout
    assert "work (/srv/app.py)  [new]" in text and text.count("layer") == 3
    assert stillframe("diff", *files, "--limit", 0).stdout.count("layer") == 20


def changed_lines(before, after):
    """The lines whose own time, or that of a call from them, differs."""
    both, changes = overlay(before._data, after._data, 1, ())
    changed = (stack for (stack, _), (was, now, _) in changes.items() if abs(now - was) > 0.2 * S)
    return {tuple(both.locations[each].line for each in both.locations_of(stack))[::-1] for stack in changed}


def test_lines_that_only_moved_are_no_change_and_work_that_moved_between_lines_is():
    def job(call, first, second, weights=(800, 200)):
        stacks = f"<module>:{call};work:{first}", f"<module>:{call};work:{second}", f"<module>:{call + 1};other:3"
        return made_profile([*zip(stacks, (*weights, 300), strict=True)])

    assert not changed_lines(job(40, 10, 11), job(30, 11, 12, (790, 205)))
    assert not changed_lines(job(40, 10, 11), job(43, 10, 14))
    assert changed_lines(job(40, 10, 11), job(40, 10, 11, (200, 800))) == {(40, 10), (40, 11)}
    assert changed_lines(job(40, 10, 11), job(30, 5, 6, (800, 400))) == {(30, 6)}


def test_a_function_keeps_its_lines_when_one_above_it_is_deleted_even_if_its_time_changes():
    def job(first_line, count):
        (profile := made_profile([]))._data.add(
            profile._data.call(0, "f", "a.py", first_line + 2, first_line), 0, (count, count * 10**7)
        )
        return profile

    both, changes = overlay(job(20, 3)._data, job(5, 6)._data, 1, ())
    assert [(both.locations[both.stacks[stack][1]].line, each[:2]) for (stack, _), each in changes.items()] == [
        (7, [3 * 10**7, 6 * 10**7])
    ]


def test_two_snapshots_of_one_heap_are_a_pair_unless_what_they_hold_was_replaced(spawn, tmp_path):
    command = *STILLFRAME, "heap", "--interval", "64k", "-o", tmp_path / "end.pb.gz", "--", interpreter("3.12")
    launcher = spawn(*command, TARGETS / "leaky.py", "serve", stderr=subprocess.DEVNULL)
    heap, files = HeapProfiler(launcher.hear()), []
    for line in "leak(10_000)", "leak(600)", "kept.clear() or leak(10_600)":
        launcher.ask(line)
        heap.profile().filter(tenant="acme").write(path := tmp_path / f"{len(files)}.pb.gz")
        files.append(path)
    grown = diff(*files[:2])
    assert grown["paired"] and not grown["total"]["noise"]
    assert grown["total"]["after"] - grown["total"]["before"] == estimate_near(6 * MB, 6 * MB / 2**16)
    assert "one heap" in stillframe("diff", *files[:2], "--threshold", "2%", status=1).stdout

    def noise(before, after):
        _, changes = overlay(Profile.load(before)._data, Profile.load(after)._data, 1, ())
        return sum(variance for _, _, variance in changes.values()) ** 0.5

    assert noise(files[0], files[0]) < 100 < noise(*files[:2]) < MB < 3 * MB < noise(*files[1:])

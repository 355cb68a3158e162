import uuid

import pytest

from stillframe import Profiler
from tests.harness import interpreter, status_of, wait_until


def samples_of(recording, count, wanted=lambda sample: sample.stack[0].function.startswith("work_")):
    return wait_until(lambda: len(found := [*filter(wanted, recording.profile().samples())]) >= count and found)


def profiler_for(target, **options):
    return Profiler(target.pid, rate=2000, max_hold=10, **options)


def test_the_value_is_of_the_same_stop_as_the_stack(start, python):
    target = start(python, "two_requests.py")
    profiler = profiler_for(target)
    profiler.set_extractor(
        lambda context: (context["app.request.side"], context["app.request.user"]["id"], "unset" in context),
        reads=["app.request.side", "app.request.user", "unset"],
        labels=lambda value: {"user": value[1], "nothing": None},
    )
    with profiler:
        samples = samples_of(profiler.start_recording(), 200)
    assert {(each.stack[0].function, each.context, each.labels["user"], each.thread) for each in samples} == {
        ("work_a", ("a", 1, False), "1", target.pid),
        ("work_b", ("b", 2, False), "2", target.pid),
    }
    assert not any("nothing" in each.labels for each in samples)


def test_the_view_has_typed_bounded_copies_and_is_read_only(start):
    with profiler_for(start(interpreter("3.13"), "two_requests.py")) as profiler:
        profiler.set_extractor(lambda context: context, reads="facts")
        view = samples_of(profiler.start_recording(), 1)[0].context
    assert view == {
        "facts": {
            "scalars": ("größe", b"\xff", -(2**70), 1.5, None, True, uuid.UUID(int=1), 3),
            "set": frozenset({1, (2, 3)}),
            "object": ...,
            "many": (*range(64), ...),
            "long": "x" * 512 + "…",
            "deep": (((...,),),),
        }
    }
    for mapping in view, view["facts"]:
        with pytest.raises(TypeError):
            mapping["new"] = 1


def test_the_value_is_never_serialized(start, tmp_path):
    with profiler_for(start(interpreter("3.12"), "two_requests.py")) as profiler:
        profiler.set_extractor(lambda context: "s3cret" + context["app.request.side"], reads=["app.request.side"])
        recording = profiler.start_recording()
        assert samples_of(recording, 5)[0].context.startswith("s3cret")
        profile = recording.profile()
    assert not any("s3cret" in profile.text(each) for each in ("gecko", "speedscope", "folded", "html"))
    profile.write(tmp_path / "p.pb.gz")
    assert not any("s3cret" in repr(each) for each in type(profile).load(tmp_path / "p.pb.gz").samples())


def test_one_that_raises_is_reported_once_and_costs_only_its_own_value(start):
    def extract(context):
        if context["app.request.side"] == "b":
            profiler.stop()  # not allowed from here
        profiler.add_marker("allowed")
        return "fine"

    warnings = []
    with profiler_for(start(interpreter("3.12"), "two_requests.py"), on_warning=warnings.append) as profiler:
        profiler.set_extractor(extract, reads=["app.request.side"], labels=lambda _: exit())
        recording = profiler.start_recording()
        samples = samples_of(recording, 100)
        assert recording.profile().markers and profiler.is_active
    assert {(each.stack[0].function, each.context) for each in samples} == {("work_a", "fine"), ("work_b", None)}
    assert len(warnings) == 2 and "may only add markers" in "".join(warnings) and "labels function" in "".join(warnings)


def test_the_target_is_not_held_while_the_extractor_runs_and_it_can_be_replaced(start):
    target, ran_on = start(interpreter("3.12"), "two_requests.py"), []

    def slow(context):
        def runtime():
            with open(f"/proc/{target.pid}/schedstat") as file:
                return int(file.read().split()[0])

        if not ran_on:
            before = runtime()
            ran_on.append(wait_until(lambda: runtime() > before + 50e6 and status_of(target.pid)))
        return "slow", set(context)

    with profiler_for(target) as profiler:
        recording = profiler.start_recording()
        profiler.set_extractor(slow, reads=["facts"])
        samples_of(recording, 1, lambda each: each.context == ("slow", {"facts"}))
        profiler.set_extractor(lambda context: ("next", set(context)), reads=["app.request"])
        samples_of(recording, 1, lambda each: each.context == ("next", {"app.request"}))
        profiler.set_extractor(None)
        assert {each.context for each in samples_of(profiler.start_recording(), 5)} == {None}
        seen = {repr(each.context) for each in recording.profile().samples()}
    assert ran_on and seen == {"None", "('slow', {'facts'})", "('next', {'app.request'})"}


@pytest.mark.parametrize("reads", [[], ["a..b"], [".a"], [f"v{n}" for n in range(65)]])
def test_bad_paths_are_refused(reads):
    with pytest.raises(ValueError):
        Profiler(1).set_extractor(dict, reads=reads)

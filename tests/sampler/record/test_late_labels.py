"""A thread's name and a process's PID are on all of its samples, even those from before they were known."""

from stillframe import Profiler
from tests.harness import (
    gather,
    interpreter,
    wait_until,
)


def test_a_single_process_has_a_pid_label_only_on_request(target):
    assert gather(target.pid, 5).time_by("pid").keys() == {None}
    assert gather(target.pid, 5, subprocesses=True).time_by("pid").keys() == {str(target.pid)}


def test_a_process_is_given_its_pid_from_the_start_once_it_has_a_child(start):
    master = start(interpreter("3.12"), "workers.py", "no early worker")
    with Profiler(master.pid, mode="wall") as profiler:
        recording = profiler.start_recording()
        wait_until(lambda: recording.profile().total)
        master.ask()
        wait_until(lambda: len(recording.profile().group_by("pid")) > 1)
        assert None not in recording.profile().group_by("pid")


def test_each_thread_keeps_one_name_through_its_whole_life(start):
    profile = gather(start(interpreter("3.12"), "churn.py").pid, 1500, rate=2000, mode="wall")
    names = {(each.labels["thread_id"], each.labels["thread_name"]) for each in profile.samples if each.count}
    assert len(names) == len(dict(names)) > 20


def test_samples_that_were_sent_while_a_thread_was_starting_get_its_name(start):
    target = start(interpreter("3.12"), "slow_start.py")

    def is_done(profile):
        if profile.count("before") and not target.said:
            target.said = target.ask()
        return profile.count("after")

    profile = gather(target.pid, is_done)
    assert {each.labels["thread_name"] for each in [*profile.within("before"), *profile.within("after")]} == {"slow"}

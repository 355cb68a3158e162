"""Threads that wait for work, and threads that only look as if they did. test_frameworks.py has real servers."""

import ctypes
import signal
import subprocess

import pytest

from ci import programs
from stillframe import Target
from stillframe.attach.waits.dispatch import is_idle
from stillframe.attach.waits.found import Kind, Wait
from tests.harness import TARGETS, Program, gather, interpreter, matrix, wait_until, wait_until_parked

LEFT = {"tenant": "acme"}


def innermost(thread):
    return thread.frames[0].function.rpartition(".")[2]


def parked_threads(pid):
    def look():
        threads = Target(pid).dump().threads
        return all(each.state == "blocked" for each in threads) and threads

    return wait_until(look, "every thread to be blocked")


@pytest.fixture(scope="module", params=matrix(programs.TARGETS))
def pools(request):
    command = [interpreter(request.param), "-W", "ignore", TARGETS / "idling.py"]
    with Program(command, stdout=subprocess.PIPE, start_new_session=True) as target:
        try:
            target.said = target.hear()
            busy = target.said["busy"].items()
            wait_until(lambda: {(each.name, innermost(each)) for each in parked_threads(target.pid)} >= busy)
            wait_until_parked(target.pid)
            target.threads = parked_threads(target.pid)
            yield target
        finally:
            target.kill_family()


def test_pools_servers_and_event_loops_wait_for_work_with_no_labels_left_over(pools):
    idle = [each for each in pools.threads if each.name not in pools.said["busy"]]
    assert [each for each in idle if (each.waits_for, each.waits_on, each.labels) != ("work", None, {})] == []
    assert {each.name for each in idle} >= {"server", "/kept-alive", "accept", "accept with a timeout", "loop"}
    loops = {frame.function.rpartition(".")[2] for each in idle for frame in each.frames}
    assert loops >= {"_worker", "worker", "_feed", "_monitor", "wait_result_broken_or_wakeup"}
    assert loops >= {"_handle_workers", "_handle_tasks", "_handle_results"}


def test_a_job_or_request_that_waits_as_a_loop_would_is_not_idle(pools):
    busy = {each.name: each for each in pools.threads if each.name in pools.said["busy"]}
    assert [each for each in busy.values() if each.waits_for == "work" or "tenant" not in each.labels] == []
    assert busy["connection pool"].waits_for == "lock"
    assert busy["sleep in C"].waits_for == busy["blocked loop"].waits_for == "sleep"
    assert (busy["/body"].waits_for, busy["/body"].waits_on) == ("socket", "client")


def test_the_stack_alone_tells_who_is_idle_where_system_calls_are_hidden(pools):
    not_idle = {each.name for each in pools.threads if not is_idle(each.frames, Wait(Kind.UNKNOWN))}
    assert not_idle == pools.said["busy"].keys()


def test_worker_processes_are_idle_unless_they_run_a_job_or_send_its_result(pools):
    expected = {each.pid: "work" for each in pools.descendants()}  # with the fork server and the resource tracker
    assert len(expected) == 8 and expected.keys() > set(pools.said["idle"])
    expected |= {pools.said["sleeping"]: "sleep", pools.said["sending"]: "pipe"}
    for pid, word in expected.items():
        wait_until(lambda: parked_threads(pid)[0].waits_for == word, f"{pid} to wait for {word}", 30)  # noqa: B023
        assert parked_threads(pid)[0].labels == ({} if word == "work" else LEFT)


def test_wall_samples_of_idle_threads_have_no_labels_left_over(pools):
    profile = gather(pools.pid, lambda each: each.count("main") > 5, mode="wall", subprocesses=False)
    samples = [each for each in profile.samples if each.labels["state"] == "blocked"]
    seen = {
        (each.labels["thread_name"], each.labels.get("waits_for") == "work", "tenant" in each.labels)
        for each in samples
    }
    busy = pools.said["busy"]
    assert seen == {(each.name, each.name not in busy, each.name in busy) for each in pools.threads}


def test_an_event_loop_in_a_function_that_c_called_may_be_a_request_as_under_uwsgi(spawn):
    code = "_thread.start_new_thread(lambda: asyncio.run(asyncio.sleep(1000)), ()); print(0, flush=True); input()"
    (target := spawn(interpreter("3.12"), "-c", f"import _thread, asyncio; {code}")).hear()

    def looping():
        return [each for each in parked_threads(target.pid) if each.frames and innermost(each) == "select"]

    (thread,) = wait_until(looping)
    assert thread.waits_for not in (None, "work")


def test_a_signal_handler_that_hangs_on_top_of_an_idle_loop_is_not_idle(pools):
    """It comes last, because it changes the target."""
    assert ctypes.CDLL(None).tgkill(pools.pid, pools.pid, signal.SIGUSR1) == 0

    def hanging():
        main = parked_threads(pools.pid)[0]
        return any(frame.function.endswith("shutdown") for frame in main.frames) and innermost(main) == "wait" and main

    assert wait_until(hanging).waits_for == "lock"

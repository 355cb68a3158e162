"""The agent: its targets, periods, flight recorder and budget."""

import os
import signal
import time
from itertools import pairwise

import psutil
import pytest

from tests.harness import interpreter, let_work, require_root, stored, tool, unique, wait_until

SPAWNER = """import subprocess, sys
for line in sys.stdin:
    print(subprocess.Popen([sys.executable, "-c", "while True: pass"]).pid, flush=True)"""


def pids_in(directory):
    return {int(sample.labels["pid"]) for each in stored(directory) for sample in each.samples}


def test_periods_have_no_gap_and_sigterm_keeps_the_last(agent, start):
    target = start(interpreter("3.12"), "busy.py")
    running = agent("--pid", target.pid, "--period", 0.3, "--pod", "shop-1", "--container", "web")
    let_work(target.pid, 0.3)
    wait_until(lambda: len(stored(running.store)) > 3)
    asked = time.time_ns()
    profiles = running.stop()
    spans = [(each.message.time_nanos, each.message.time_nanos + each.message.duration_nanos) for each in profiles]
    assert all(earlier[1] == later[0] for earlier, later in pairwise(spans)) and spans[-1][1] > asked
    wanted = {"service": "busy", "host": os.uname().nodename, "pod": "shop-1", "container": "web", "tenant": "acme"}
    assert all(sample.labels.items() >= wanted.items() for each in profiles for sample in each.within("spin"))
    assert sum(each.count("spin") for each in profiles)


def test_it_waits_for_a_match_follows_its_restart_and_ignores_the_rest(agent, start, spawn):
    mark, stranger = unique(), start(interpreter("3.12"), "busy.py")
    running = agent("--match", mark, "--period", 0.2, "--listen", 0)
    other = agent("--match", mark, "--store", running.store / "other")
    assert "No Python process matches yet" in running.log and running.get("/healthz") == b"ok\n"
    other.stop()
    assert not stored(running.store)
    old, frozen = start(interpreter("3.8"), "busy.py", mark), start(interpreter("3.11"), "busy.py", mark)
    frozen.send_signal(signal.SIGSTOP)
    running.says(f"cannot profile process {old.pid}: it runs Python 3.8")
    old.kill()
    spawn("sh", "-c", "sleep 100; :", mark)
    first = start(interpreter("3.10"), "busy.py", mark)
    wait_until(lambda: first.pid in pids_in(running.store))
    first.kill()
    # It matches only after its exec.
    second = spawn(
        "sh", "-c", 'sleep 1; exec "$0" -c "while True: pass" $MARK', interpreter("3.13"), env={"MARK": mark}
    )
    wait_until(lambda: second.pid in pids_in(running.store))
    running.get(f"/dump?pid={stranger.pid}", 404)
    assert running.metric("refused_targets_total") == 1
    running.stop()
    assert pids_in(running.store) - {frozen.pid} == {first.pid, second.pid}


@pytest.mark.parametrize("flag", ["--pid", "--match"])
def test_new_workers_are_followed_under_their_parents_service(agent, spawn, tmp_path, flag):
    (script := tmp_path / f"{unique()}.py").write_text(SPAWNER)
    master = spawn(interpreter("3.12"), "-X", "utf8", script)
    running = agent(flag, master.pid if flag == "--pid" else script.stem, "--period", 0.2)
    workers = {master.ask(), master.ask()}
    wait_until(lambda: pids_in(running.store) >= workers)
    assert {sample.labels["service"] for each in running.stop() for sample in each.samples} == {script.stem}


def test_the_flight_recorder_is_saved_on_a_signal_a_hot_cpu_and_a_death(agent, start):
    mark = unique()
    target = start(interpreter("3.12"), "busy.py", mark)
    running = agent("--match", mark, "--period", "1h", "--flight", 1.5, "--trigger-cpu", "2%", "-r", 500)
    flights = running.store / "flight"
    wait_until(lambda: stored(flights, f"*-cpu-{target.pid}_*"))
    time.sleep(0.5)  # a hot CPU takes a second to notice, so the flight recorder is then full
    running.process.send_signal(signal.SIGUSR1)
    (asked,) = wait_until(lambda: stored(flights, "*-signal_*"))
    assert asked.message.duration_nanos == pytest.approx(1.5e9, rel=0.2) and asked.count("spin")
    target.kill()
    (last,) = wait_until(lambda: stored(flights, f"*-exit-{target.pid}_*"))
    assert last.time_by("tenant", "spin").keys() == {"acme"} and len(stored(flights)) == 3
    assert len(running.stop()) == 1


def test_with_a_pid_it_ends_with_its_target_and_keeps_all(agent, start):
    target = start(interpreter("3.12"), "busy.py")
    running = agent("--pid", target.pid, "--listen", 0)
    wait_until(lambda: running.metric("samples_total") > 30)
    target.kill()
    assert running.process.wait(120) == 0 and "has exited" in running.log
    assert stored(running.store)[0].count("spin") and stored(running.store / "flight")[0].count("spin")


def test_the_budget_lowers_the_rate(agent, start):
    target = start(interpreter("3.12"), "busy.py")
    running = agent("--pid", target.pid, "--rate", 5000, "--budget", "0.5%", "--listen", 0, "--period", 0.5)
    running.says("over --budget 0.5%")
    wait_until(lambda: running.metric("rate_hertz") < 1000)
    written = len(stored(running.store))
    wait_until(lambda: len(stored(running.store)) > written + 1)
    later = running.stop()[written + 1]
    assert 1e9 * later.taken / later.message.duration_nanos < 2500


def test_flags_come_from_the_environment_and_the_command_line_wins(agent, start):
    target = start(interpreter("3.12"), "busy.py")
    given = {"MATCH": unique(), "PERIOD": "200MS", "SERVICE": "shop", "POD": "a", "NONBLOCKING": "True", "MODE": "Wall"}
    given["LABEL"] = "one=profile_labels.tenant, two=profile_labels.tenant"
    environment = {**os.environ, **{f"STILLFRAME_{key}": value for key, value in given.items()}}
    running = agent("-p", target.pid, "--pod=b", env=environment)
    wait_until(lambda: pids_in(running.store))
    profile = next(each for each in running.stop() if each.taken)
    assert (
        profile.within("spin")[0].labels.items()
        >= {"service": "shop", "pod": "b", "one": "acme", "two": "acme"}.items()
    )
    assert "wall mode, read without stops" in profile.comments[0]


def test_as_pid_1_on_a_read_only_root_it_reaps_orphans_and_obeys_sigterm(agent, tmp_path):
    require_root()
    mark, store = unique(), tmp_path / "store"
    store.mkdir()
    script = f"""mount --bind {store} {store} && mount -o remount,bind,ro / && ! touch {tmp_path}/x 2>/dev/null || exit
        {interpreter("3.12")} -c 'while True: pass' {mark} & (sleep 1 &); exec "$@" """
    prefix = [tool("unshare"), "--pid", "--fork", "--mount-proc", "sh", "-c", script, "sh"]
    running = agent("--match", mark, "--listen", 0, prefix=prefix)
    (init,) = psutil.Process(running.process.pid).children()
    wait_until(lambda: running.metric("samples_total") and len(init.children()) == 2, "the orphan to be reaped")
    assert b"<module>" in running.get("/dump") and running.get("/?since=1h")
    init.terminate()
    assert running.process.wait(120) == 0 and stored(store)[0].count("<module>")


def test_descriptors_stay_flat_while_workers_come_and_go(agent, start):
    mark = unique()
    running = agent("--match", mark, "--period", 0.05, "--listen", 0)

    def descriptors_after_a_round():
        workers = [start(interpreter("3.12"), "phases.py", mark) for _ in range(2)]
        wait_until(lambda: running.metric("targets") == 2)
        for worker in workers:
            worker.kill()
            worker.wait()
        wait_until(lambda: running.metric("targets") == 0)
        ours = [psutil.Process(running.process.pid), *running.process.descendants()]
        return min(sum(each.num_fds() for each in ours) for _ in range(20) if not time.sleep(0.01))

    assert descriptors_after_a_round() >= [descriptors_after_a_round() for _ in range(2)][-1]


def test_with_no_descriptors_left_it_says_so_and_goes_on(agent, spawn, start):
    mark = unique()
    script = (
        "import os\nfor _ in range(80): os.fork() or os._exit(len(os.read(0, 1)))\nprint(0, flush=True); os.read(0, 1)"
    )
    crowd = spawn(interpreter("3.12"), "-c", script, mark)
    crowd.hear()
    running = agent("--match", mark, "--period", 0.2, prefix=[tool("prlimit"), "--nofile=60"])
    running.says("no file descriptors left")
    wait_until(lambda: stored(running.store))
    crowd.kill_family()
    later = start(interpreter("3.12"), "busy.py", mark)
    wait_until(
        lambda: any(each.count("spin") for each in stored(running.store)) and later.pid in pids_in(running.store)
    )
    running.stop()
    assert "has exited" not in running.log and "cannot write" not in running.log

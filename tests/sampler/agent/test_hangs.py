"""`agent --trigger-hang`."""

import json
import time

from stillframe import Profile
from stillframe.sampler.sinks.store.names import Name, names_in
from tests.harness import functions, interpreter, stillframe, unique, wait_until


def test_a_stall_and_a_deadlock_each_save_their_own_process_and_a_dump_once(agent, start):
    mark = unique()
    loop, locked = (start(interpreter("3.12"), name, mark) for name in ("stalling.py", "deadlocking.py"))
    loop.ask("hang()"), locked.ask()
    running = agent("--match", mark, "--trigger-hang", "--period", 0.5)
    running.says(f"_wall-stall-{loop.pid}_")
    running.says(f"_wall-deadlock-{locked.pid}_")
    running.stop()
    paths = [(each.kind, running.store / "flight" / str(each)) for each in names_in(running.store / "flight")]
    files = dict(paths)
    assert len(files) == len(paths) == 4
    stall, deadlock = (
        Profile.load(files[each]).facts for each in (f"wall-stall-{loop.pid}", f"wall-deadlock-{locked.pid}")
    )
    assert stall.stalls.places[0].place.function == "hang" and not stall.deadlocks
    assert [each.pid for each in deadlock.deadlocks] == [locked.pid] and not deadlock.stalls
    assert "hang" in functions(json.loads(files[f"stall-dump-{loop.pid}"].read_text())["threads"][0])
    assert len(json.loads(files[f"deadlock-dump-{locked.pid}"].read_text())["deadlocks"]) == 1
    said = stillframe("report", running.store).stdout
    assert said.count("  deadlock: ") == said.count("  event loop stalls: 1 for") == 1


def test_frequent_stalls_keep_few_files_and_leave_room_for_a_crash(agent, start, tmp_path):
    (flights := tmp_path / "store" / "flight").mkdir(parents=True)
    for number in range(25):
        for kind, extension in ("wall-stall", "pb.gz"), ("stall-dump", "json"):
            (
                flights / str(Name(1000 * int(time.time() - 3600), 0, f"{kind}-{number}", "0" * 8, number, extension))
            ).touch()
    loop = start(interpreter("3.12"), "stalling.py", mark := unique())
    running = agent("--match", mark, "--trigger-hang", "--flight", "10m")
    wait_until(lambda: loop.ask("nap(0.2)") and "_wall-stall-" in running.log)
    for _ in range(12):
        loop.ask("nap(0.17)")
    assert running.log.count("_wall-stall-") == 1
    loop.kill()
    running.says(f"_wall-exit-{loop.pid}_")
    running.stop()
    kinds = [each.kind.rpartition("-")[0] for each in names_in(flights)]
    assert (kinds.count("wall-stall"), kinds.count("stall-dump"), kinds.count("wall-exit")) == (20, 20, 1)


def test_it_needs_wall_mode(tmp_path):
    flags = "--match", unique(), "--store", tmp_path / "store", "--trigger-hang", "--mode", "cpu"
    assert "Use --trigger-hang with --mode wall" in stillframe("agent", *flags, status=2).stderr

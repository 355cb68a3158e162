"""The live heap, through the probe."""

import io
import json
import os
import signal
import subprocess

import pytest

from stillframe import HeapProfiler, Unsupported
from tests.chance import estimate_near
from tests.harness import (
    STILLFRAME,
    TARGETS,
    Recorded,
    interpreter,
    record,
    report,
    stillframe,
    stored,
    unique,
    wait_until,
)

LEAKY = TARGETS / "leaky.py"
MB = 10**6


def heap_of(python, scenario, *flags, tmp_path, **options):
    done = stillframe("heap", "-o", tmp_path / "p.pb.gz", *flags, "--", python, LEAKY, scenario, **options)
    return Recorded(tmp_path / "p.pb.gz", done.stderr), json.loads(done.stdout)


@pytest.fixture
def probed(spawn, tmp_path):
    """A launcher whose program evaluates each line. `.target` is that program's PID."""

    def probed(*flags, mark=""):
        command = *STILLFRAME, "heap", "-o", tmp_path / "end.pb.gz", *flags, "--", interpreter("3.12"), LEAKY, "serve"
        launcher = spawn(*command, mark, stderr=subprocess.PIPE)
        launcher.target = launcher.hear()
        return launcher

    return probed


def test_a_leak_stands_out_of_far_more_churn_with_its_label_and_size(python, tmp_path):
    profile, truth = heap_of(python, "leak", "--interval", "64KiB", tmp_path=tmp_path)
    leaked = profile.sum("inuse_space", "leak", endpoint="/upload")
    assert [name for name, _ in profile.types] == ["alloc_objects", "alloc_space", "inuse_objects", "inuse_space"]
    assert leaked > 0.9 * profile.sum("inuse_space") and leaked == estimate_near(truth["leak"], truth["leak"] / 2**16)
    assert profile.sum("inuse_objects", "leak") == estimate_near(20_000, truth["leak"] / 2**16)
    assert profile.sum("alloc_space", "churn", endpoint="/search") == estimate_near(2033 * MB, 5000)
    assert profile.sum("inuse_space", "churn") < MB and "ended:" not in profile.stderr
    assert all(("trace_id" in each.labels) == bool(each.values["inuse_space"]) for each in profile.within("leak"))
    line = LEAKY.read_text().splitlines().index("        kept.append(bytes(size))") + 1
    places = [(each.frames[0], each.values["alloc_space"]) for each in profile.within("leak")]
    assert {place for place, _ in places} <= {("leak", str(LEAKY), line + n) for n in (-1, 0, 1)}  # these make ints
    assert sum(size for place, size in places if place[2] == line) > 0.99 * profile.sum("alloc_space", "leak")


@pytest.mark.parametrize(
    ("name", "allocator"), [("3.9", ""), ("3.13", "debug"), ("3.12", "malloc"), ("3.14t", ""), ("musl", "")]
)
def test_estimates_are_unbiased_for_tiny_and_huge_blocks_and_through_realloc(name, allocator, tmp_path):
    environment = {**os.environ, "PYTHONMALLOC": allocator}
    profile, truth = heap_of(interpreter(name), "sizes", "--interval", 8192, tmp_path=tmp_path, env=environment)
    assert {function: profile.sum("inuse_space", function) for function in truth} == {
        function: estimate_near(size, min(size / 8192, 2000)) for function, size in truth.items()
    }
    assert profile.sum("inuse_space", "huge") == pytest.approx(truth["huge"], rel=0.001)


@pytest.mark.parametrize("name", ["3.9", "3.12", "3.14t"])
def test_threads_have_their_own_labels_and_a_fork_leaves_its_parents_table_alone(name, tmp_path):
    profile, _ = heap_of(interpreter(name), "threads", "--interval", 4096, tmp_path=tmp_path)
    assert [profile.sum("inuse_space", "leak", tenant=each) for each in "abcd"] == [
        estimate_near(10 * MB, 10 * MB / 4096)
    ] * 4
    assert not profile.within("huge")


@pytest.mark.parametrize("name", ["3.9", "3.11", "3.15", "3.14t"])
def test_code_whose_address_is_reused_is_never_mistaken(name):
    done = stillframe("heap", "--json", "--depth", 1, "--interval", "32k", "--", interpreter(name), LEAKY, "code")
    samples = [each for each in json.loads(done.stdout.partition("\n")[2])["samples"] if each["size"] // 1000 == 1000]
    named = [[frame["function"] for frame in each["frames"]] for each in sorted(samples, key=lambda each: each["size"])]
    assert named == [[f"made{number}", "[truncated]"] for number in range(100)]


@pytest.mark.parametrize("preload", [None, "", "libm.so.6"])
def test_the_program_sees_nothing_of_the_launch(tmp_path, preload):
    (tmp_path / "sitecustomize.py").write_text("mark = 'own'")
    script = """import os, signal, sys, sitecustomize
print(sitecustomize.mark, sys.path, sorted(sys.modules), sorted(os.environ.items()), os.listdir("/proc/self/fd"))
print(signal.pthread_sigmask(signal.SIG_BLOCK, []), input()); sys.exit(7)"""
    environment = {
        "PYTHONPATH": str(tmp_path),
        "LC_CTYPE": "C.UTF-8",
        **({} if preload is None else {"LD_PRELOAD": preload}),
    }
    command = "/bin/sh", "-c", '"$@"; exit $?', "sh", interpreter("3.11"), "-c", script
    plain = subprocess.run(command, env=environment, input="typed\n", capture_output=True, text=True, cwd=tmp_path)
    probed = stillframe(
        "heap", "-o", "p.html", "--", *command, env=environment, input="typed\n", status=7, cwd=tmp_path
    )
    assert probed.stdout == plain.stdout and plain.stdout.startswith("own")


def test_snapshots_show_the_leak_in_a_diff_and_frees_leave_the_live_set(probed, tmp_path):
    launcher = probed("--interval", "32k")
    for name, line in ("a", "middling()"), ("b", "leak(3000)"), ("c", "kept.clear()"):
        launcher.ask(line)
        stillframe("heap", "--pid", launcher.target, "-o", tmp_path / f"{name}.pb.gz", "-o", tmp_path / f"{name}.json")
    (group,) = json.loads(stillframe("diff", "a.pb.gz", "b.pb.gz", "--json", cwd=tmp_path).stdout)["groups"]
    first = group["functions"][0]
    assert first["function"] == "leak" and not first["self"]["noise"]
    assert first["self"]["after"] - first["self"]["before"] == estimate_near(30 * MB, 30 * MB / 2**15)
    listed = json.loads((tmp_path / "b.json").read_text())["samples"]
    assert sum(each["estimated_bytes"] for each in listed) == pytest.approx(
        report(tmp_path / "b.pb.gz")["total"], rel=0.001
    )
    assert (60_033, {"tenant": "acme"}) in [(each["size"], each["labels"]) for each in listed]
    last = Recorded(tmp_path / "c.pb.gz")
    assert last.sum("inuse_space", "leak") == 0 < last.sum("alloc_space", "leak")
    assert (
        str(launcher.target)
        in stillframe("heap", "--pid", launcher.pid, "--no-subprocesses", cwd=tmp_path, status=1).stderr
    )


def test_the_heap_of_a_killed_program_is_kept_and_a_program_outlives_its_launcher(probed, tmp_path):
    launcher = probed()
    launcher.ask("huge()")
    os.kill(launcher.target, signal.SIGKILL)
    assert launcher.wait() == 137 and "with no shutdown" in launcher.stderr.read()
    assert Recorded(tmp_path / "end.pb.gz").sum("inuse_space", "huge") > 299 * MB
    launcher = probed()
    launcher.kill()
    launcher.wait()
    worker = launcher.ask("os.fork() or huge() and threading.Event().wait()")
    wait_until(lambda: record("--pid", worker, command="heap").within("huge"))
    assert not record("--pid", launcher.target, "--no-subprocesses", command="heap").within("huge")
    family = record("--pid", launcher.target, command="heap")
    assert {each.labels["pid"] for each in family.within("huge")} == {str(worker)}


def test_with_subprocesses_a_spawned_python_is_probed_too():
    script = f"import subprocess, sys; subprocess.run([sys.executable, {str(LEAKY)!r}, 'serve'], input=b'huge()')"
    command = "--", interpreter("3.12"), "-c", script
    assert record("--subprocesses", *command, command="heap").within("huge")
    assert not record(*command, command="heap").within("huge")


def test_a_full_table_is_counted_and_reported(tmp_path):
    profile, _ = heap_of(interpreter("3.12"), "leak", "--table-size", "64KiB", "--interval", "64k", tmp_path=tmp_path)
    assert profile.dropped > 1000 and f"table full: {profile.dropped} samples" in profile.stderr
    assert "table full" in stillframe("report", tmp_path / "p.pb.gz").stdout
    assert profile.sum("alloc_space") > 2000 * MB


def test_any_other_process_is_told_how_to_launch(target, tmp_path):
    for flag in "--peak", "--json":
        assert "heap -- python" in stillframe("heap", "--pid", target.pid, flag, cwd=tmp_path, status=1).stderr
    assert "no Python process" in stillframe("heap", "--", "true", cwd=tmp_path, status=1).stderr
    assert "cannot run" in stillframe("heap", "--", "./absent", cwd=tmp_path, status=127).stderr
    assert "without the probe" in stillframe("heap", "--", interpreter("3.8"), "-c", "", cwd=tmp_path, status=1).stderr
    assert not [*tmp_path.iterdir()]


def test_the_library_starts_once_stops_by_discarding_and_lets_strings_go(probed):
    launcher = probed()
    heap = HeapProfiler(launcher.target, interval=4096)

    def sizes():
        heap.write_json(stream := io.BytesIO())
        return {each["size"] for each in json.loads(stream.getvalue())["samples"]}

    launcher.ask("huge()")
    assert heap.start() is False and heap.is_active and 300_000_033 in sizes()
    assert heap.stop() is True and heap.stop() is False and not len(heap._source.strings)
    with pytest.raises(Unsupported, match="is stopped"):
        heap.profile()
    launcher.ask("huge()")
    assert heap.start() is True
    launcher.ask("leak(1000)")
    assert heap.profile().filter(tenant="acme").total == pytest.approx(10 * MB, rel=0.1) and 300_000_033 not in sizes()


def test_the_library_launches_a_command():
    with HeapProfiler(command=[interpreter("3.13"), LEAKY, "sizes"]) as heap:
        assert heap.pid and heap.start() is False and heap.command.wait(60) == 0
        heap.write_json(text := io.StringIO())
        assert heap.profile().total > 300 * MB and json.loads(text.getvalue())["samples"][0]["size"] > 300 * MB


def test_the_library_gives_the_peak_as_a_profile_and_as_samples():
    script = "bytearray(10**8)"
    with HeapProfiler(command=[interpreter("3.13"), "-c", script]) as heap:
        assert heap.command.wait(60) == 0
        heap.write_json(text := io.StringIO(), peak=True)
        assert heap.peak().total == pytest.approx(100 * MB, abs=5 * MB) and heap.profile().total < 5 * MB
        assert json.loads(text.getvalue())["samples"][0]["size"] == 10**8 + 1


def test_the_agent_collects_heaps_and_a_report_takes_the_latest(probed, agent):
    launcher = probed(mark=(mark := unique()))
    launcher.ask("huge()")
    running = agent("--match", mark, "--heap", "--period", 0.2, "--listen", 0)
    wait_until(lambda: len(stored(running.store, "*_heap_*")) > 2)
    assert Recorded(running.get("/debug/pprof/heap")).sum("inuse_space", "huge", service="leaky") > 299 * MB
    launcher.ask("len(bytes(10**8))")
    assert {each.labels["pid"] for profile in running.stop() for each in profile.samples} == {str(launcher.target)}
    assert report(running.store, "--type", "heap")["total"] == pytest.approx(300 * MB, rel=0.05)
    allocated = report(running.store, "--type", "alloc_space")
    assert allocated["total"] == pytest.approx(100 * MB, rel=0.05) and "resident" not in allocated["facts"]
    assert report(running.store, "--type", "heap")["facts"]["resident"] < 200 * MB


@pytest.mark.parametrize("is_restarted", [False, True])
def test_a_stores_latest_heap_is_empty_once_its_last_process_has_gone(probed, agent, is_restarted):
    launcher = probed(mark=(mark := unique()))
    launcher.ask("huge()")
    running = agent(*(flags := ("--match", mark, "--heap", "--period", 0.05)))
    wait_until(lambda: any(each.within("huge") for each in stored(running.store, "*_heap_*")))
    if is_restarted:
        running.stop()
    os.kill(launcher.target, signal.SIGKILL)
    launcher.wait()
    running = agent(*flags) if is_restarted else running
    wait_until(lambda: not stored(running.store, "*_heap_*")[-1].samples)
    running.stop()
    assert report(running.store, "--type", "heap")["total"] == 0

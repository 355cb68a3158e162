"""Paths that start from a function's local or a module's global."""

import pytest

from ci import programs
from stillframe import Target
from stillframe.attach.cpython.limits import MAX_PATTERNS
from stillframe.attach.labels.paths import parse
from stillframe.attach.labels.plans import MAX_PATHS, Kind, Step
from stillframe.sampler.record.options import FEATURES, label_plans
from tests.harness import gather, interpreter, matrix, require, stillframe, wait_until_parked

PATHS = {
    "job": "run():job.name",
    "in file": "targets/job_runner.py:run():job.name",
    "in another file": "runner.py:run():job.name",
    "work": "ru*():job.work.name()",
    "route": "serve():route",
    "release": "module __main__:RELEASE",
    "tenant": "module __main__:current.tenant.slug",
    "default": "module __main__:defaults.tenant",
    "emulated": "module __main__:emulated.tenant",
    "variable": "module __main__:second",
    "not imported": "module shop.tenants:current",
}


def job(name, work="park"):
    return {"job": name, "in file": name, "work": work}


@pytest.mark.parametrize("name", matrix(programs.TARGETS, sampled=("3.9", "3.12", "3.13", "3.14t", "3.15")))
def test_each_thread_gets_its_own_locals_and_thread_locals(start, name):
    target = start(interpreter(name), "job_runner.py")
    wait_until_parked(target.pid)
    for engine in "c", "python":
        threads = Target(target.pid).dump(labels=PATHS, features=["labels"], engine=engine).threads
        labels = {each.name: each.labels for each in threads if each.name != "loop"}  # that one is idle
        assert {each.pop("release") for each in labels.values()} == {"blue"}
        assert labels == {
            "MainThread": {"default": "nobody"},  # it has made that object, and so has used it
            "plain": {**job("mail"), "tenant": "acme"},
            "other": {**job("resize"), "tenant": "globex"},
            "nested": job("inner"),
            "unbound": {},  # the innermost frame that has the variable decides
            "namesake": job("outer", "namesake"),
            "no name": job("None"),
            "with defaults": {"default": "nobody"},
            "over defaults": {"default": "acme", "variable": "two"},
            "pool": {"route": "/items/{id}"},
        }


def test_no_sample_has_another_jobs_name_or_tenant(start, python, scale):
    target = start(python, "job_runner.py", "busy")
    labels = {"endpoint": PATHS["job"], "tenant": PATHS["tenant"]}
    profile = gather(target.pid, scale(300, 5000), rate=1000, labels=labels)
    for function, expected in {"send_mail": ("mail", "acme"), "resize": ("resize", "globex")}.items():
        assert {(x.labels.get("endpoint"), x.labels.get("tenant")) for x in profile.within(function)} == {expected}


def test_gevents_thread_local_gives_no_label_rather_than_a_wrong_one(spawn, engine):
    program = """
from gevent.local import local
class Local(local): tenant = "nobody"
current = Local(); current.tenant = "acme"; print("{}", flush=True); input()"""
    target = spawn(require(programs.with_gevent("3.12"), "gevent"), "-c", program)
    target.hear()
    labels = {"tenant": "module __main__:current.tenant", "name": "module __main__:__name__"}
    assert Target(target.pid).dump(labels=labels, engine=engine).threads[0].labels == {"name": "__main__"}


def test_a_module_that_is_imported_later_gives_its_label(spawn):
    program = "print('{}', flush=True); input(); import sched\nwhile True: pass"
    target = spawn(interpreter("3.12"), "-c", program)
    target.hear()

    def is_labelled(profile):
        return "sched" in profile.time_by("name")

    gather(
        target.pid, is_labelled, lambda: print(file=target.stdin, flush=True), labels={"name": "module sched:__name__"}
    )


def test_a_path_is_read_as_people_type_it():
    frame = Step("run", Kind.FRAME), Step("my app/jobs.py", Kind.FILE), Step("job", Kind.LOCAL), Step("0", Kind.NUMBER)
    assert parse("my app/jobs.py:run():job[0]") == [frame]
    assert parse("Module  a.b : C.d") == [(Step("a.b", Kind.MODULE), Step("C"), Step("d"))]
    assert parse('"a.b"["c."*]') == [(Step("a.b", Kind.VARIABLE), Step("c.", Kind.PREFIX))]


@pytest.mark.parametrize(
    ("path", "remedy"),
    [
        ("run()", "FUNCTION():LOCAL"),
        ("run():", "FUNCTION():LOCAL"),
        ("run().job", "FUNCTION():LOCAL"),
        ("jobs.py:run:job", "FUNCTION():LOCAL"),
        ("module shop.tenants.current", "module MODULE:GLOBAL"),
        ("tenant=module shop:current", "module MODULE:GLOBAL"),
        ("run():job.get_name()", "never called"),
        ("run():job.name().first", "end the path there"),
        ("run():job.having()", "Write having(PATH)"),
        ("run():job.find(a, b.c, d, e)", "Write find(PATH, NAME, NAME, PATH)"),
        ("run():job." + "having(" * 5 + "a" + ")" * 5, "at most 4"),
        ("run():job" + ".a" * 16, "at most 16 steps"),
        ("run():" + "a" * 512, "at most 512 characters"),
    ],
)
def test_a_mistake_in_a_path_is_refused_with_its_remedy(path, remedy):
    with pytest.raises(ValueError) as refusal:
        parse(path)
    assert remedy in str(refusal.value)


def test_as_many_functions_and_modules_as_are_allowed_all_give_labels_and_more_are_refused(start):
    target = start(interpreter("3.12"), "job_runner.py")
    wait_until_parked(target.pid)
    absent = [(f"k{i // 2}", f"absent{i}():job") for i in range(126)]
    modules = [("k0", f"module absent{i}:name") for i in range(23)]
    labels = [*absent, *modules, ("job", PATHS["job"]), ("k1", PATHS["release"])]
    threads = Target(target.pid).dump(labels=labels, features=["auto_labels", "tasks"]).threads
    assert next(each.labels for each in threads if each.name == "plain") == {"job": "mail", "k1": "blue"}
    for more, message in (
        ([("k0", "a():b"), ("k0", "c():d")], "at most 128"),
        ([("k0", "module another:name")], "at most 24"),
        ([("another", "name")], "at most 64"),
    ):
        with pytest.raises(ValueError, match=message):
            label_plans(FEATURES, [*labels, *more])
    assert (
        "at most 24"
        in stillframe("dump", "-p", 2**22 + 1, *(f"--label=k=module m{i}:a" for i in range(25)), status=2).stderr
    )


def test_the_helper_has_room_for_every_function_that_plans_can_name():
    own = {plan.steps[:2] for plan in label_plans(FEATURES, ()) if plan.steps[0].kind == Kind.FRAME}
    assert len(own) + 128 + MAX_PATHS + 16 < MAX_PATTERNS  # the last term is for those that the C names


@pytest.mark.parametrize("name", matrix(["3.9", "3.11", "3.14"], sampled=("3.9",)))
def test_a_task_that_has_just_been_cancelled_keeps_its_samples_and_its_outer_frames_labels(spawn, name):
    program = """
import asyncio
async def serve(route): await middle()
async def middle(): await inner()
async def inner():
    asyncio.get_running_loop().call_soon(asyncio.current_task().cancel)
    try: await asyncio.Event().wait()
    except asyncio.CancelledError: print("{}", flush=True)
    while True: pass
asyncio.run(serve("/items/{id}"))"""
    target, labels = spawn(interpreter(name), "-c", program), {"route": PATHS["route"]}
    target.hear()
    assert gather(target.pid, 20, rate=1000, labels=labels).time_by("route", "inner").keys() == {"/items/{id}"}
    for engine in "c", "python":
        (thread,) = Target(target.pid).dump(labels=labels, engine=engine).threads
        functions = [each.function for each in thread.frames]
        assert thread.labels["route"] == "/items/{id}"
        assert functions[:3] == ["inner", "middle", "[truncated]" if name == "3.9" else "serve"]

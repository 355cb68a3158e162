"""Attach anywhere: odd builds, containers, sandboxes and other users."""

import errno
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from ci import containers, programs
from stillframe.attach.cpython.runtime import find_runtime
from stillframe.attach.process.procfs import Process
from tests.harness import (
    STILLFRAME,
    TARGETS,
    dump,
    free_port,
    functions,
    get,
    interpreter,
    record,
    require,
    require_root,
    stillframe,
    threads_by_name,
    tool,
    wait_until,
)

PTRACE, PROCESS_VM_READV = 101, 310  # x86-64


def without_capabilities(*kept):
    require_root()
    return [tool("setpriv"), "--inh-caps=-all", "--bounding-set=" + ",".join(["-all", *(f"+{cap}" for cap in kept)])]


def as_nobody(spawn, program, *arguments):
    require_root()
    switch = [tool("setpriv"), "--reuid=65534", "--regid=65534", "--clear-groups"]
    target = spawn(*switch, interpreter("debian"), "-c", (TARGETS / program).read_text(), *arguments, cwd="/")
    target.hear()
    return target


def assert_busy_is_profiled(pid, *flags, **options):
    profile = record("--pid", pid, *flags, cpu=0.25, **options)
    assert profile.count("spin") == profile.taken > 0
    assert {(each.labels["tenant"], each.labels["thread_id"]) for each in profile.within("spin")} == {
        ("acme", str(pid))
    }


def config(python, name):
    return subprocess.check_output(
        [python, "-c", f"import sysconfig as s; print(s.get_config_var({name!r}))"], text=True
    )[:-1]


def libpython(name):
    python = interpreter(name)
    path = Path(config(python, "LIBDIR"), f"libpython{name}.so.1.0")
    return require(path.exists() and path, f"libpython{name}")


@pytest.fixture
def embedder(tmp_path):
    """A program that embeds a private copy of libpython, with only the older kind of symbol table."""
    python, library = interpreter("3.10"), Path(shutil.copy(libpython("3.10"), tmp_path))
    flags = [
        "-no-pie",
        "-fno-pic",
        "-Wl,--hash-style=sysv",
        f"-I{config(python, 'INCLUDEPY')}",
        f"-Wl,-rpath,{tmp_path}",
    ]
    subprocess.run([tool("cc"), *flags, TARGETS / "embed.c", library, "-o", tmp_path / "host"], check=True)
    return tmp_path / "host", library, {**os.environ, "PYTHONHOME": config(python, "prefix")}


def test_an_embedded_interpreter_that_an_upgrade_replaced(start, embedder):
    host, library, environment = embedder
    target = start(host, "busy.py", env=environment)
    host.unlink()
    library.unlink()
    shutil.copy(libpython("3.12"), library)
    assert f"{library} (deleted)" in Path(f"/proc/{target.pid}/maps").read_text()
    assert_busy_is_profiled(target.pid)


def test_a_static_interpreter_that_was_deleted(start, tmp_path):
    copy = Path(shutil.copy(interpreter("debian"), tmp_path))
    target = start(copy, "busy.py")
    copy.unlink()
    assert_busy_is_profiled(target.pid)


@pytest.mark.parametrize(("name", "other"), [("debian", "3.11"), ("3.9", "3.10"), ("3.11", "3.12"), ("3.14", "3.12")])
def test_a_second_libpython_and_extra_mappings_do_not_mislead(start, name, other):
    target = start(interpreter(name), "confusing.py", libpython(other))
    seen = dump(target.pid)
    assert seen["python"].startswith(config(interpreter(name), "VERSION"))
    assert functions(seen["threads"][0]) == ["spin", "<module>"]


def test_musl(start):
    assert_busy_is_profiled(start(interpreter("musl"), "busy.py", 1, 3).pid)


def test_a_pyinstaller_bundle_is_found_under_its_bootloader(spawn, tmp_path):
    bundle = spawn(require(programs.packed("pyinstaller"), "a bundle"), env={**os.environ, "TMPDIR": str(tmp_path)})
    bundle.hear()
    (child,) = bundle.descendants()
    assert f"--pid {child.pid} " in stillframe("dump", "--pid", bundle.pid, status=1).stderr
    assert_busy_is_profiled(child.pid)


@pytest.mark.parametrize("server", ["uwsgi", "gunicorn"])
def test_a_servers_forked_workers_are_followed(spawn, tmp_path, server):
    port = free_port()
    if server == "uwsgi":
        command = [tool("uwsgi_python3"), "--master", "-p", 2, "--http-socket", f"127.0.0.1:{port}", "-w", "wsgi"]
    else:
        command = [sys.executable, "-m", "gunicorn", "-w", 2, "-b", f"127.0.0.1:{port}", "wsgi"]
    environment = {**os.environ, "HOME": str(tmp_path), "PYTHONDONTWRITEBYTECODE": "1"}
    master = spawn(*command, cwd=TARGETS, stderr=subprocess.DEVNULL, env=environment)
    wait_until(lambda: len(master.descendants()) == 2 and get(port, "/") is not None)
    fetch = f"import urllib.request as r\nfor _ in range(500): r.build_opener(r.ProxyHandler({{}})).open('http://127.0.0.1:{port}/pay')"
    spawn(sys.executable, "-c", fetch)
    profile = record("--pid", master.pid, cpu=0.3)
    setting = next(n for n, line in enumerate((TARGETS / "wsgi.py").read_text().split("\n"), 1) if ".set(" in line)
    labelled = [each for each in profile.samples if each.functions[0] == "application" and each.frames[0][2] > setting]
    assert {each.labels.get("endpoint") for each in labelled} - {"/"} == {"/pay"}  # a worker begins with no label
    assert set(profile.time_by("pid", "application")) <= {str(worker.pid) for worker in master.descendants()}
    assert profile.count("application")


@pytest.mark.parametrize("is_launched", [False, True])
def test_a_nuitka_executable_is_refused_by_name(spawn, tmp_path, is_launched):
    program = require(programs.packed("nuitka"), "a program compiled by Nuitka")
    if is_launched:
        recording = spawn(*STILLFRAME, "record", "-o", tmp_path / "p.pb.gz", "--", program, stderr=subprocess.PIPE)
        assert "compiled by Nuitka" in recording.stderr.readline()
        return
    (target := spawn(program)).hear()
    for command in ["dump"], ["record", "-o", tmp_path / "p.pb.gz"]:
        assert "compiled by Nuitka" in stillframe(*command, "--pid", target.pid, status=1).stderr


def test_a_launcher_is_answered_with_its_python_descendants(start):
    shell = start(interpreter("3.12"), "busy.py", prefix=["sh", "-c", 'sleep 100 & "$@"; true', "sh"])
    (child,) = (each for each in shell.descendants() if "python" in each.name())
    message = stillframe("dump", "--pid", shell.pid, status=1).stderr
    assert "(sh) is not a Python process" in message and message.count("--pid ") == 1
    assert f"--pid {child.pid} " in message and "busy.py" in message
    assert record("--pid", shell.pid, cpu=0.25).time_by("pid", "spin").keys() == {str(child.pid)}


@pytest.mark.parametrize("name", ["3.9", "3.14", "musl"])
def test_other_pid_mount_and_user_namespaces(start, name):
    require_root()
    unshare = [tool("unshare"), "--user", "--map-root-user", "--pid", "--fork", "--mount-proc"]
    (target,) = start(interpreter(name), "busy.py", 1, 3, prefix=unshare).descendants()
    assert_busy_is_profiled(target.pid)
    for engine in "c", "python":
        threads = threads_by_name(target.pid, "--engine", engine)
        assert {thread["id"] for thread in threads.values()} == {thread.id for thread in target.threads()}
        assert threads["parked-2"]["labels"] == {"parked": "2"}


def test_a_lone_thread_whose_id_is_1(start):
    require_root()
    (target,) = start(interpreter("3.9"), "busy.py", prefix=[tool("unshare"), "--pid", "--fork"]).descendants()
    assert_busy_is_profiled(target.pid)


@pytest.mark.parametrize("name", ["3.9", "debian", "musl"])
def test_thread_ids_are_found_in_process_1_while_its_threads_come_and_go(start, name):
    """Every descriptor of glibc's has flags that are 1 too."""
    require_root()
    expected = find_runtime(Process(start(interpreter(name), "busy.py").pid)).layout.pthread_tid
    (target,) = start(interpreter(name), "churn.py", prefix=[tool("unshare"), "--pid", "--fork"]).descendants()
    assert {find_runtime(Process(target.pid)).layout.pthread_tid for _ in range(100)} == {expected}


def container(spawn, directory, *arguments):
    tool("runc")
    return spawn(*containers.prepare(directory, *arguments))


def test_a_sidecar_container_with_only_sys_ptrace_reads_another_users_container(spawn, tmp_path):
    require_root()
    program = [interpreter("debian"), "-c", (TARGETS / "busy.py").read_text(), 1, 1]
    application = container(spawn, tmp_path / "application", program, 1000)
    application.hear()
    (target,) = application.descendants()
    try:
        assert_busy_is_profiled(target.pid)
        look = [*STILLFRAME, "dump", "--pid", 1, "--json"]
        sidecar = container(spawn, tmp_path / "sidecar", look, 0, ["CAP_SYS_PTRACE"], target.pid)
        main, parked = sidecar.hear()["threads"]
        assert sidecar.wait() == 0
    finally:
        target.kill()
        application.wait()  # runc removes its cgroup
    assert (main["id"], main["labels"], functions(main)[0]) == (1, {"tenant": "acme"}, "spin")
    assert parked["labels"] == {"parked": "0"}


def test_another_user_with_only_sys_ptrace(spawn):
    target = as_nobody(spawn, "states.py")
    flags = ["--pid", target.pid, "-r", 500, "--mode", "wall"]
    profile = record(*flags, cpu=0.6, prefix=without_capabilities("sys_ptrace"))
    assert {"running", "waiting for the GIL"} <= profile.time_by("state", "compete").keys()


def test_a_failed_attach_and_doctor_give_the_same_cause_and_fixes(spawn, tmp_path):
    target, prefix = as_nobody(spawn, "busy.py"), without_capabilities()
    for said in (
        stillframe("record", "--pid", target.pid, "-o", tmp_path / "p.pb.gz", prefix=prefix, status=1).stderr,
        stillframe("dump", "--pid", target.pid, prefix=prefix, status=1).stderr,
        stillframe("doctor", "--pid", target.pid, prefix=prefix, status=1).stdout,
    ):
        for part in "belongs to user nobody", "sudo", "--cap-add SYS_PTRACE", "securityContext":
            assert part in said
    assert "Python 3." in stillframe("doctor", "--pid", target.pid).stdout


@pytest.mark.parametrize(("scope", "status", "advice"), [(0, 0, "is 0"), (1, 1, "record -- CMD"), (3, 1, "reboot")])
def test_doctor_explains_yama(scope, status, advice):
    """With the setting laid over /proc in a mount namespace, as the kernel's own cannot be undone."""
    script = f"""mount -t tmpfs none /proc/sys/kernel && mkdir /proc/sys/kernel/yama &&
        echo {scope} >/proc/sys/kernel/yama/ptrace_scope && exec "$@" """
    prefix = [tool("unshare"), "--mount", "sh", "-c", script, "sh", *without_capabilities()]
    assert advice in stillframe("doctor", prefix=prefix, status=status).stdout


def test_a_sandbox_without_process_vm_readv(start, without_call):
    target = start(interpreter("3.12"), "busy.py")
    assert_busy_is_profiled(target.pid, prefix=without_call(PROCESS_VM_READV, errno.ENOSYS))


def test_a_sandbox_without_ptrace_is_diagnosed_and_allows_nonblocking(start, without_call):
    target, prefix = start(interpreter("3.12"), "busy.py"), without_call(PTRACE, errno.EPERM)
    assert "seccomp filter forbids" in stillframe("dump", "--pid", target.pid, prefix=prefix, status=1).stderr
    advice = stillframe("doctor", prefix=prefix, status=1).stdout
    assert "seccomp filter forbids" in advice and "trace even a child of our own" in advice
    assert_busy_is_profiled(target.pid, "--nonblocking", prefix=prefix)

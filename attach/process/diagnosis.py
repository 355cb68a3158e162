"""Whether we may attach, and if not, why and what to do about it."""

import ctypes
import errno
import os
import pwd
import time
from contextlib import suppress
from functools import cache
from typing import Literal, NamedTuple

from stillframe.attach.errors import AccessDenied, AttachError, TargetGone
from stillframe.attach.process.procfs import INEXACT_SCHEDULER, Process, has_exact_scheduler

_CAP_SYS_PTRACE = 1 << 19
_PTRACE_SEIZE = 0x4206
_TRACER_PATIENCE = 1.0
UNREAD_SLEEPERS = "sleeping threads show neither what they wait for nor their native frames"

_GET_CAPABILITY = (
    'shell: run with sudo, as in `sudo "$(command -v stillframe)" ...`',
    "Docker: add `--cap-add SYS_PTRACE` to the container that runs stillframe",
    'Kubernetes: set `securityContext: {runAsUser: 0, capabilities: {add: ["SYS_PTRACE"]}}` on that container',
)
_GET_READ_SEARCH = (
    "shell: run with sudo; under systemd, add it to the unit's `AmbientCapabilities` and `CapabilityBoundingSet`",
    "Docker: add `--cap-add DAC_READ_SEARCH` to the container that runs stillframe",
    'Kubernetes: add "DAC_READ_SEARCH" to `securityContext.capabilities.add` of that container',
)
_LEAVE_SANDBOX = ("run the target on a Linux kernel, and not in a sandbox such as gVisor",)
_ALLOW_PTRACE = (
    "shell: under systemd, add `SystemCallFilter=@debug` to the unit; or use --nonblocking, which needs no ptrace",
    "Docker: add `--cap-add SYS_PTRACE`, or allow ptrace and process_vm_readv in your seccomp profile",
    "Kubernetes: add the SYS_PTRACE capability, with `seccompProfile: {type: RuntimeDefault}`",
)
_LIFT_CPU_LIMIT = (
    "shell: run outside the limited cgroup, as in `systemd-run --scope stillframe ...`",
    "Docker: leave out `--cpus` and `--cpu-quota`",
    "Kubernetes: give the container `resources.requests.cpu` and no `resources.limits.cpu`",
)
_LIFT_CONFINEMENT = (
    "shell: run as root outside any user namespace, and look for an AppArmor or SELinux denial in `dmesg`",
    "Docker: add `--security-opt apparmor=unconfined`, and `--userns host` if users are remapped",
    "Kubernetes: run in the target's own pod, with `shareProcessNamespace: true`",
)
_TRIALS = {  # by the exit status of attach/c/kernel/trial.c
    1: "no child could be started to try a stop on",
    2: "the kernel does not let us trace even a child of our own",
    3: "a child of ours was traced, but the kernel never reported it stopped",
    4: "a child of ours was stopped, and did not run on when it was released",
    70: "a child of ours was stopped, and the kernel would not release it until the helper ended",
}


class Finding(NamedTuple):
    check: str
    verdict: Literal["ok", "warning", "problem"]
    text: str
    fixes: tuple[str, ...] = ()


def check_all(target: Process | None) -> list[Finding]:
    us = Process(os.getpid()).status()
    privileged = bool(int(us["CapEff"], 16) & _CAP_SYS_PTRACE)
    only_own = "without CAP_SYS_PTRACE, only this user's own processes can be read"
    capability = Finding("capabilities", "ok", "we have CAP_SYS_PTRACE" if privileged else only_own)
    findings = [capability, _yama(privileged), _seccomp(us), _cpu_limit()]
    if target:
        findings += [_user(target, us, privileged), _tracer(target)]
    return findings


def try_a_stop(helper_program: str) -> Finding:
    """The helper stops and releases a child of its own, and checks that it runs on."""
    import subprocess

    try:
        status = subprocess.run([helper_program, "trial"], stdin=subprocess.DEVNULL).returncode
    except OSError as error:
        fix = "install stillframe again, on a file system that lets programs run"
        return Finding("engine", "problem", f"the helper program cannot run: {error.strerror}", (fix,))
    if not status:
        return Finding("stop", "ok", "a child of ours was stopped and released, and ran on")
    fixes = _ALLOW_PTRACE if status == 2 else ("use --nonblocking, which stops nothing",)
    return Finding("stop", "problem", _TRIALS.get(status, f"the trial ended with status {status}"), fixes)


def check_scheduler() -> Finding:
    if has_exact_scheduler():
        return Finding("scheduler", "ok", "the kernel tells which thread was on a CPU")
    return Finding("scheduler", "warning", INEXACT_SCHEDULER)


def check_sleepers(target: Process) -> Finding:
    """A sleeping thread is never stopped, so only its `syscall` file tells where it stands and what it waits for. That
    file and `fd` belong to the target's user, and CAP_SYS_PTRACE does not open them."""
    try:
        thread = f"task/{target.living_thread()}"
        target.read(f"{thread}/syscall")
        os.close(target.open(f"{thread}/fd"))
    except AccessDenied:
        text = "/proc/PID/syscall or /proc/PID/fd is denied. Run as the target's user, or add CAP_DAC_READ_SEARCH"
        return Finding("waits", "warning", f"{UNREAD_SLEEPERS}: {text}", _GET_READ_SEARCH)
    except TargetGone:
        if not os.path.exists("/proc/self/syscall"):
            text = "this kernel has no /proc/PID/syscall"
            return Finding("waits", "warning", f"{UNREAD_SLEEPERS}: {text}", _LEAVE_SANDBOX)
    return Finding("waits", "ok", "the kernel tells what a sleeping thread waits for")


def obstacles_to_stopping(target: Process) -> list[Finding]:
    """What can keep us from stopping a process that we can read."""
    findings = (_seccomp(Process(os.getpid()).status()), _tracer(target))
    return [finding for finding in findings if finding.verdict == "problem"]


def obstacles_to_reading(pid: int) -> list[Finding]:
    """The likely reasons why the kernel has refused to let us read the process."""
    try:
        findings = check_all(Process(pid))
    except AttachError:  # even its status is closed to us
        findings = check_all(None)
    causes = [each for each in findings if each.verdict == "problem" and each.check in ("user", "Yama", "seccomp")]
    confined = "a security module, a user namespace or /proc's hidepid option keeps us from it"
    causes.sort(key=lambda each: each.check != "user")
    return causes or [Finding("access", "problem", confined, _LIFT_CONFINEMENT)]


def explain(findings: list[Finding]) -> str:
    fixes = dict.fromkeys(fix for finding in findings for fix in finding.fixes)
    return "; ".join(finding.text for finding in findings) + "." + "".join(f"\n  {fix}" for fix in fixes)


def _yama(privileged: bool) -> Finding:
    try:
        scope = int(_words("/proc/sys/kernel/yama/ptrace_scope")[0])
    except FileNotFoundError:
        return Finding("Yama", "ok", "not in this kernel")
    if scope == 3:
        fix = "shell: remove `kernel.yama.ptrace_scope = 3` from /etc/sysctl.d on the host, and reboot"
        return Finding("Yama", "problem", "Yama's ptrace_scope is 3, which forbids all tracing", (fix,))
    if scope == 0 or privileged:
        return Finding("Yama", "ok", f"ptrace_scope is {scope}")
    fixes = (*_GET_CAPABILITY, "or, for the whole host: `sudo sysctl kernel.yama.ptrace_scope=0`")
    if scope == 1:
        text = "Yama's ptrace_scope is 1, so we may trace only what we start with `stillframe record -- CMD`"
        return Finding("Yama", "problem", text, fixes)
    return Finding("Yama", "problem", "Yama's ptrace_scope is 2, so tracing takes CAP_SYS_PTRACE", fixes)


def _seccomp(us: dict[str, str]) -> Finding:
    return Finding("seccomp", "ok", "no filter") if us.get("Seccomp", "0") == "0" else _filter_on_ptrace()


@cache
def _filter_on_ptrace() -> Finding:
    # A filter may kill the caller, so a child makes the call. No process has id 0, so an allowed call gives ESRCH.
    child = os.fork()
    if not child:
        ctypes.CDLL(None, use_errno=True).ptrace(_PTRACE_SEIZE, 0, None, None)
        os._exit(ctypes.get_errno() != errno.ESRCH)
    if os.waitpid(child, 0)[1]:
        return Finding("seccomp", "problem", "a seccomp filter forbids us to call ptrace", _ALLOW_PTRACE)
    return Finding("seccomp", "ok", "the filter allows ptrace")


def _cpu_limit() -> Finding:
    limits = []
    for line in Process(os.getpid()).read("cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if controllers and "cpu" not in controllers.split(","):
            continue
        files = ("cpu.cfs_quota_us", "cpu.cfs_period_us") if controllers else ("cpu.max",)
        parts = path.rstrip("/").split("/")
        for depth in range(len(parts)):  # a parent's limit binds too
            directory = f"/sys/fs/cgroup/{controllers}{'/'.join(parts[: depth + 1])}"
            with suppress(OSError, ValueError):  # no such controller, or "max"
                quota, period = (int(word) for name in files for word in _words(f"{directory}/{name}"))
                limits += [quota / period] * (quota > 0)
    if not limits:
        return Finding("CPU limit", "ok", "none")
    text = f"our cgroup is limited to {min(limits):g} CPUs: if it is throttled during a stop, the target waits too"
    return Finding("CPU limit", "warning", text, _LIFT_CPU_LIMIT)


def _words(path: str) -> list[str]:
    with open(path) as file:
        return file.read().split()


def _user(target: Process, us: dict[str, str], privileged: bool) -> Finding:
    them = target.status()
    uid = int(them["Uid"].split()[1])
    try:
        name = pwd.getpwuid(uid).pw_name
    except KeyError:
        name = str(uid)
    if privileged:
        return Finding("user", "ok", f"it belongs to user {name}")
    if any(set(them[ids].split()[:3]) != {us[ids].split()[0]} for ids in ("Uid", "Gid")):
        text = f"it belongs to user {name} and group {them['Gid'].split()[1]}, and we lack CAP_SYS_PTRACE"
        return Finding("user", "problem", text, (*_GET_CAPABILITY, "or run as that user and group"))
    if int(them["CapPrm"], 16) & ~int(us["CapEff"], 16):
        text = "it has capabilities that we lack, and we lack CAP_SYS_PTRACE"
        return Finding("user", "problem", text, _GET_CAPABILITY)
    with suppress(FileNotFoundError):
        if os.stat(f"/proc/{target.pid}/mem").st_uid != uid:
            text = "it is not dumpable (as after changing its user), and we lack CAP_SYS_PTRACE"
            return Finding("user", "problem", text, _GET_CAPABILITY)
    return Finding("user", "ok", f"it belongs to user {name}, as we do")


def tracer_of(target: Process, tid: int | None = None) -> str | None:
    """The name and PID of the process that is tracing the thread just now."""
    with suppress(TargetGone):
        if tracer := int(target.status(tid)["TracerPid"]):
            process = Process.containing(tracer)
            return f"{process.stat().name.replace('_walk', 'another stillframe')} (PID {process.pid})"
    return None


def _tracer(target: Process) -> Finding:
    # Another stillframe comes and goes within microseconds; a debugger stays.
    patience = time.monotonic() + _TRACER_PATIENCE
    while tracer := tracer_of(target):
        if time.monotonic() > patience:
            fix = f"end or detach {tracer}, or use --nonblocking, which reads without tracing"
            return Finding("tracer", "problem", f"it is being traced by {tracer}", (fix,))
        time.sleep(0.01)
    return Finding("tracer", "ok", "none")

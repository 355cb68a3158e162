"""Standing between the shell and a command that we have started."""

import os
import signal
import subprocess
import time
from contextlib import suppress

from stillframe.attach.helper.client import PROGRAM
from stillframe.attach.process.procfs import Process
from stillframe.sampler.cli.display import console
from stillframe.sampler.record.command import ENDING_SIGNALS, Command

ENDING = {signal.SIGINT, signal.SIGTERM, signal.SIGHUP}
PASSED_ON = ENDING | {signal.SIGQUIT, signal.SIGUSR1, signal.SIGUSR2, signal.SIGWINCH, signal.SIGALRM}
_FROM_TERMINAL = 0x80  # SI_KERNEL
_SENDING = 0.02  # seconds in which a sender gets round to everyone


class Relay:
    """Passes a signal on to the command, unless it has had that one itself.

    Nothing tells a signal to our process from one to our whole group or cgroup, as `timeout` and systemd send. So a
    witness waits beside us with signals blocked: what is pending there went to everyone.
    """

    def __init__(self, command: Command, pid: int) -> None:
        """Call it while the signals are blocked."""
        self._command, self._pid = command, pid
        self._witness = _new_witness()
        self._was_told_to_end = False

    @property
    def has_ended_by_itself(self) -> bool:
        """A command that is told to end may well exit with 0."""
        return (status := self._command.returncode) is not None and status >= 0 and not self._was_told_to_end

    def __call__(self, info: signal.struct_siginfo) -> None:
        number = info.si_signo
        self._was_told_to_end |= number in ENDING_SIGNALS
        if info.si_code == _FROM_TERMINAL:  # a hang-up goes only to a session's leader
            has_it = number != signal.SIGHUP or os.getsid(0) != os.getpid()
        else:
            time.sleep(_SENDING)
            has_it = False
        if self._witness and int(Process(self._witness.pid).status()["ShdPnd"], 16) >> number - 1 & 1:
            signal.sigtimedwait({number}, 0)  # `timeout` sends to us, and then to the group
            self._witness.communicate()
            self._witness = _new_witness()
            with suppress(ProcessLookupError):
                has_it = has_it or os.getpgid(self._pid) == os.getpgid(0)
        if not has_it:
            self._command.send_signal(number)


def _new_witness() -> "subprocess.Popen[bytes] | None":
    """It ends with its input. Its name keeps it from a `pkill -f stillframe`, which the command would not get."""
    with suppress(OSError):
        return subprocess.Popen(["witness"], executable=PROGRAM, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL)
    return None


def _name_of(number: int) -> str:
    name = signal.Signals(number).name if number in set(signal.Signals) else f"signal {number}"
    return f"{name} ({signal.strsignal(number)})"


def status_of(command: Command) -> int:
    """Once it has ended, as a shell gives it."""
    status = command.wait()
    if status and status < 0 and -status not in (signal.SIGINT, signal.SIGPIPE):  # as a shell says it
        console.say(f"The command was killed by {_name_of(-status)}.")
    return 1 if status is None else status if status >= 0 else 128 - status

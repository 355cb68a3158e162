"""Makes a command that we started behave as if the shell had: it gets our signals, and we exit with its status."""

import os
import signal
import subprocess
import time
from contextlib import suppress

from stillframe.attach.helper.client import PROGRAM
from stillframe.attach.process.procfs import Process
from stillframe.sampler.cli.display import console
from stillframe.sampler.record.command import ENDING_SIGNALS, Command

_FROM_TERMINAL = 0x80  # SI_KERNEL
_SENDING_TIME = 0.02  # seconds that a sender may need to signal every process of a group


class Relay:
    """Passes a signal on to the command, unless the command has already received it.

    A signal does not say whether it was sent to us alone or, as `timeout` and systemd do, to our whole group or cgroup.
    So a witness process waits beside us with its signals blocked: a signal that is pending there went to everyone.
    """

    def __init__(self, command: Command, pid: int) -> None:
        """Call this while the signals are blocked, so that the witness inherits the mask."""
        self._command, self._pid = command, pid
        self._witness = _new_witness()
        self._was_told_to_end = False

    @property
    def has_ended_by_itself(self) -> bool:
        """The exit status alone cannot tell, as a command that is told to end may exit with 0."""
        return (status := self._command.returncode) is not None and status >= 0 and not self._was_told_to_end

    def __call__(self, info: signal.struct_siginfo) -> None:
        number = info.si_signo
        self._was_told_to_end |= number in ENDING_SIGNALS
        if info.si_code == _FROM_TERMINAL:  # the terminal signals the whole group, but SIGHUP only the session's leader
            has_it = number != signal.SIGHUP or os.getsid(0) != os.getpid()
        else:
            time.sleep(_SENDING_TIME)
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
    """The witness exits when its stdin closes. It is renamed so that `pkill -f stillframe` misses it, as that misses
    the command."""
    with suppress(OSError):
        return subprocess.Popen(["witness"], executable=PROGRAM, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL)
    return None


def exit_status_of(command: Command) -> int:
    """Waits for the command, and returns its status as a shell would: 128 + N if signal N killed it."""
    status = command.wait()
    if status and status < 0 and -status not in (signal.SIGINT, signal.SIGPIPE):  # a shell is silent about these too
        name = signal.Signals(-status).name if -status in set(signal.Signals) else f"signal {-status}"
        console.say(f"The command was killed by {name} ({signal.strsignal(-status)}).")
    return 1 if status is None else status if status >= 0 else 128 - status

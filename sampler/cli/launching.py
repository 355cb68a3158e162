"""Standing between the shell and a command that we have started."""

import os
import signal

from sampler.command import Command

ENDING = {signal.SIGINT, signal.SIGTERM, signal.SIGHUP}
PASSED_ON = ENDING | {signal.SIGQUIT, signal.SIGUSR1, signal.SIGUSR2, signal.SIGWINCH, signal.SIGALRM}
_FROM_TERMINAL = 0x80  # SI_KERNEL


def pass_on(info: signal.struct_siginfo, command: Command | None) -> None:
    # The terminal has sent its signal to the command too; a hang-up only to a session's leader.
    missed = info.si_code != _FROM_TERMINAL or (info.si_signo == signal.SIGHUP and os.getsid(0) == os.getpid())
    if command and missed:
        command.send_signal(info.si_signo)


def status_of(command: Command) -> int:
    """Once it has ended, as a shell gives it."""
    status = command.wait()
    return 1 if status is None else status if status >= 0 else 128 - status

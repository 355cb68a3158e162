"""The `stillframe` command: `main` parses the arguments, runs one of `commands`, and turns errors into messages."""

import atexit
import gc
import io
import os
import sys
from contextlib import suppress
from importlib import import_module

from stillframe.attach.errors import AttachError, LaunchError, OutOfDescriptors
from stillframe.sampler.cli.arguments.command_line import parse
from stillframe.sampler.cli.display import console
from stillframe.sampler.errors import ProfileError


def _fill_closed_streams() -> None:
    """Opens /dev/null as each closed standard stream, or else a file of ours would take its descriptor and receive
    what we print. These descriptors close on exec, so a command that we start still finds the streams closed."""
    while (null := os.open(os.devnull, os.O_RDWR)) <= 2:
        name = ("stdin", "stdout", "stderr")[null]
        setattr(sys, name, open(null, "w" if null else "r", closefd=False))  # noqa: SIM115
    os.close(null)


def main() -> int:
    # A profile is many small objects with no cycles, and garbage collection would take a tenth of a short run.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    _fill_closed_streams()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    arguments = parse(sys.argv[1:])
    try:
        status: int = import_module(f"{__name__}.commands.{arguments.subcommand}").run(arguments)
        sys.stdout.flush()
        return status
    except (AttachError, ProfileError) as error:
        console.error(str(error))
        return error.status if isinstance(error, LaunchError) else 1
    except KeyboardInterrupt:
        return 130
    except OSError as error:
        if not isinstance(error, BrokenPipeError):  # a closed pipe, as with `| head`, needs no message
            console.error(str(OutOfDescriptors() if error.errno in OutOfDescriptors.NUMBERS else error))
        with suppress(OSError):
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1

"""The `stillframe` command. Each subcommand is a module with `run(arguments) -> int`."""

import atexit
import gc
import io
import os
import sys
from importlib import import_module

from attach.errors import AttachError, LaunchError
from sampler.cli import console
from sampler.cli.parser import parse
from sampler.errors import ProfileError


def main() -> int:
    # A profile is many small objects and no cycles: searching them costs a tenth of a short run.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    arguments = parse(sys.argv[1:])
    try:
        status: int = import_module(f"{__name__}.{arguments.subcommand}").run(arguments)
        sys.stdout.flush()
        return status
    except (AttachError, ProfileError) as error:
        console.error(str(error))
        return error.status if isinstance(error, LaunchError) else 1
    except KeyboardInterrupt:
        return 130
    except OSError as error:
        if not isinstance(error, BrokenPipeError):  # as under `| head`
            console.error(str(error))
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1

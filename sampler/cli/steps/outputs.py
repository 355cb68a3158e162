"""Writes the files that -o names."""

import os
import time
from argparse import Namespace
from collections.abc import Sequence

from stillframe.sampler.cli.display import console
from stillframe.sampler.errors import ProfileError
from stillframe.sampler.formats.output import Output
from stillframe.sampler.model.data import ProfileData
from stillframe.sampler.model.transform import with_root_frames


def default_name() -> str:
    """The name has our PID, so that two recordings that start in the same second get different files."""
    return time.strftime(f"stillframe-%Y%m%d-%H%M%S-{os.getpid()}.pb.gz")


def write_all(profile: ProfileData, outputs: Sequence[Output], arguments: Namespace, summary: str = "") -> bool:
    """Tries every output, even after a failure, and returns whether all were written."""
    rooted, failures = with_root_frames(profile, arguments.root_labels if outputs else ()), {}
    for output in outputs:
        try:
            output.write(rooted)
        except ProfileError as error:
            failures[output] = str(error)
    if summary:
        console.say(summary)
    for output in outputs:
        if output in failures:
            console.error(failures[output])
        else:
            console.say(f"Wrote {output.path}")
            if not arguments.outputs and not arguments.command:  # a script needs the default name, and stdout is ours
                print(output.path)
    return not failures

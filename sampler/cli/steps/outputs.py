"""The files that -o names."""

import os
import time
from collections.abc import Sequence

from stillframe.sampler.cli.display import console
from stillframe.sampler.errors import ProfileError
from stillframe.sampler.formats.output import Output
from stillframe.sampler.model.data import ProfileData
from stillframe.sampler.model.transform import with_root_frames


def default_name() -> str:
    """With our own PID in it, so that two recordings that start together keep apart."""
    return time.strftime(f"stillframe-%Y%m%d-%H%M%S-{os.getpid()}.pb.gz")


def write_all(profile: ProfileData, outputs: Sequence[Output], root_labels: Sequence[str], summary: str = "") -> bool:
    """One that fails does not cost the others. Returns whether all were written."""
    rooted, failures = with_root_frames(profile, root_labels if outputs else ()), {}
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
    return not failures

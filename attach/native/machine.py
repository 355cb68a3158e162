"""Whether native frames can be read here. All that is particular to x86-64 is in attach/c/walk/unwind/x86_64.h."""

import os

from stillframe.attach.errors import Unsupported


def is_supported() -> bool:
    return os.uname().machine == "x86_64"


def require_support() -> None:
    if not is_supported():
        raise Unsupported(f"native frames need x86-64, and this machine is {os.uname().machine}. Leave out --native.")

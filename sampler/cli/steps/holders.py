"""`stillframe heap --holders`: who holds the memory of a process or a core file."""

from argparse import Namespace

from stillframe.attach.errors import Unsupported


def run(arguments: Namespace) -> int:
    raise Unsupported("this process has no heap probe. Start it as `stillframe heap -- python app.py`.")

"""argparse's parser, with this program's settings and its way of reporting bad usage."""

import re
from argparse import ArgumentParser, HelpFormatter
from collections.abc import Sequence
from functools import partial
from typing import Any, NoReturn

from stillframe.sampler.cli.arguments.flags import Flag
from stillframe.sampler.cli.display import console


class Parser(ArgumentParser):
    def __init__(self, **options: Any) -> None:
        # Flags cannot be abbreviated, as adding a flag could then break a command line that works today.
        # With a fixed width, argparse does not import shutil to ask for the terminal's.
        super().__init__(allow_abbrev=False, formatter_class=partial(HelpFormatter, width=100), **options)

    def add_flags(self, flags: Sequence[Flag]) -> None:
        for flag in flags:
            self.add_argument(*flag.names, **flag.options)

    def error(self, message: str) -> NoReturn:
        if message.startswith("unrecognized arguments"):  # a mistyped flag's value may be a secret
            message = re.sub(r"(?<=://)\S*@|(?<=: )(?i:bearer|basic) \S+", "[secret]", message)
        console.error(f"{message.rstrip('.')}.\nSee `{self.prog} --help`.")
        raise SystemExit(2)

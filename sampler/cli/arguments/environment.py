"""Flags from the environment, through ConfigArgParse: STILLFRAME_MAX_AGE stands for --max-age."""

import os
import re
from argparse import Action
from collections.abc import Sequence
from typing import Any, NoReturn

import configargparse

from stillframe.attach.process.rendezvous import EVENTS_VARIABLE, PROBE_VARIABLE
from stillframe.sampler.cli.arguments.flags import Flag
from stillframe.sampler.cli.arguments.parser import Parser
from stillframe.sampler.cli.display import console

_PREFIX = "STILLFRAME_"


class EnvironmentParser(Parser, configargparse.ArgumentParser):  # type: ignore[misc]
    """A flag on the command line wins over its variable, which is then not even checked."""

    def add_flags(self, flags: Sequence[Flag]) -> None:
        self._flags = {_PREFIX + flag.names[-1][2:].upper().replace("-", "_"): flag for flag in flags}
        targets: Any = self.add_mutually_exclusive_group()  # so that --pid wins over STILLFRAME_MATCH, and the reverse
        for variable, flag in self._flags.items():
            group = targets if flag.names[-1] in ("--pid", "--match") else self
            group.add_argument(*flag.names, **flag.options, env_var=variable)
        _warn_of_misspellings([*self._flags, f"{_PREFIX}TOKEN"])

    def convert_item_to_command_line_arg(self, action: Action, variable: str, _: object) -> list[str]:
        """Ignores blank variables and surrounding space, and splits lists, for which the library would want JSON."""
        text = os.environ[variable].strip()
        value: str | list[str] = text
        if self._flags[variable].options.get("action") == "append":
            separator = r"[\r\n]" if action.dest == "push_header" else r"[\r\n,]"  # a header may contain commas
            value = [each.strip() for each in re.split(separator, text) if each.strip()]
        return super().convert_item_to_command_line_arg(action, variable, value) if text else []

    def error(self, message: str) -> NoReturn:
        """Names the variable, in place of the flag, if the bad value came from one."""
        if message.endswith(("not allowed with argument -p/--pid", "not allowed with argument --match")):
            message = "give either --pid PID or --match REGEX"
        for variable in self.get_source_to_settings_dict().get("environment_variables", ()):
            message = message.replace(f"argument {'/'.join(self._flags[variable].names)}:", f"{variable}:", 1)
        super().error(message)


def _warn_of_misspellings(known: list[str]) -> None:
    """Warns only of near misses, as Kubernetes sets STILLFRAME_PORT and others for a service named stillframe."""
    for variable in os.environ:
        if variable.upper().startswith(_PREFIX) and variable not in (*known, EVENTS_VARIABLE, PROBE_VARIABLE):
            from difflib import get_close_matches

            names = [each.removeprefix(_PREFIX) for each in known]
            for name in get_close_matches(variable.upper().removeprefix(_PREFIX), names, 1, 0.8):
                console.warn(f"{variable} is ignored. Did you mean {_PREFIX}{name}?")

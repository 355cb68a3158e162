"""Flags from the environment: STILLFRAME_MAX_AGE stands for --max-age. The command line wins."""

import os
import re
from argparse import ArgumentParser, ArgumentTypeError, _AppendAction
from difflib import get_close_matches

from stillframe.attach.process.rendezvous import EVENTS_VARIABLE, PROBE_VARIABLE

_PREFIX = "STILLFRAME_"
_YES, _NO = ("1", "true", "yes", "on"), ("0", "false", "no", "off")
_SUBJECT = {"pid", "match"}


def _variable(flag: str) -> str:
    return _PREFIX + flag[2:].upper().replace("-", "_")


def misspellings(parser: ArgumentParser) -> list[str]:
    """Not every unknown variable is one: Kubernetes sets some for a service that has our name."""
    known = [_variable(action.option_strings[-1]) for action in parser._actions] + [f"{_PREFIX}TOKEN"]
    names = [each.removeprefix(_PREFIX) for each in known]
    return [
        f"{variable} is ignored. Did you mean {_PREFIX}{close[0]}?"
        for variable in os.environ
        if variable.upper().startswith(_PREFIX) and variable not in (*known, EVENTS_VARIABLE, PROBE_VARIABLE)
        if (close := get_close_matches(variable.upper().removeprefix(_PREFIX), names, 1, 0.8))
    ]


def words_for(parser: ArgumentParser, given: list[str]) -> list[str]:
    """For the flags that are not among the `given` words."""
    spelled = {word.partition("=")[0] if word.startswith("--") else word[:2] for word in given}
    words, taken = [], {action.dest for action in parser._actions if spelled.intersection(action.option_strings)}
    for action in parser._actions:
        flag = action.option_strings[-1]
        variable = _variable(flag)
        text = os.environ.get(variable, "").strip()
        if not text or action.dest == "help" or action.dest in taken or (action.dest in _SUBJECT and taken & _SUBJECT):
            continue
        if action.nargs == 0:
            if text.lower() not in _YES + _NO:
                parser.error(f"{variable} is {text!r}. Set it to true or false")
            words += [flag] * (text.lower() in _YES)
            continue
        separator = r"[\r\n]+" if flag == "--push-header" else r"[\r\n,]+"
        values = re.split(separator, text) if isinstance(action, _AppendAction) else [text]
        for value in filter(None, map(str.strip, values)):
            try:
                if callable(action.type):
                    action.type(value)
            except ArgumentTypeError as error:
                parser.error(f"{variable}: {error}")
            words.append(f"{flag}={value}")
    return words

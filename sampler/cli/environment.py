"""Flags from the environment: STILLFRAME_MAX_AGE stands for --max-age. The command line wins."""

import os
import re
from argparse import ArgumentParser, ArgumentTypeError, _AppendAction

_YES, _NO = ("1", "true", "yes", "on"), ("0", "false", "no", "off")
_SUBJECT = {"pid", "match"}


def words_for(parser: ArgumentParser, given: list[str]) -> list[str]:
    """For the flags that are not among the `given` words."""
    spelled = {word.partition("=")[0] if word.startswith("--") else word[:2] for word in given}
    words, taken = [], {action.dest for action in parser._actions if spelled.intersection(action.option_strings)}
    for action in parser._actions:
        flag = action.option_strings[-1]
        variable = "STILLFRAME_" + flag[2:].upper().replace("-", "_")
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

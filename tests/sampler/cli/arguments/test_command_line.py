"""Which command lines are refused, and what the others mean."""

import pytest

from stillframe.sampler.cli.arguments.command_line import parse
from stillframe.sampler.cli.arguments.subcommands import SUBCOMMANDS

SNAPSHOT = "snapshot", "--match", "shop", "--store", "s"


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["record"], "either --pid"),
        (["record", "--pid", "1", "--", "true"], "either --pid"),
        (["record", "1234"], "Put --pid before a PID"),
        (["record", "--pid", "abc"], "not a PID"),
        (["record", "--pid", "0"], "not a PID"),
        (["record", "--pid", "12\n13"], "more than one PID"),
        *((["record", "--pid", "1", f"--rate={rate}"], "from 0.1 to 10000") for rate in ("0", "-5", "nan", "1e9", "x")),
        (["record", "--pid", "1", "--label", "tenant"], "KEY=VAR[.path]"),
        (["record", "--pid", "1", "--mode", "heap"], "cpu"),
        (["record", "--pid", "1", "-o", "p.txt"], ".pb.gz, .html"),
        (["dump"], "--pid"),
        ([*SNAPSHOT, "--schedule", "61 * * * *"], "bad minute"),
        ([*SNAPSHOT, "--schedule", "@daily", "--timezone", "Mars"], "not a known time zone"),
        ([*SNAPSHOT, "--match", "("], "not a regular expression"),
        ([*SNAPSHOT, "--max-size", "lots"], "not a size"),
        ([*SNAPSHOT, "--pid", "1"], "either --pid"),
        *(
            ([*command, "--pid", "1", "--engine", "python"], "only takes dumps. Leave the engine out")
            for command in (["record"], ["top"], ["agent", "--store", "s"], ["snapshot", "--store", "s"])
        ),
    ],
)
def test_bad_usage_names_the_remedy_and_exits_2(words, message, capfd):
    with pytest.raises(SystemExit, match=r"^2$"):
        parse(words)
    assert message in capfd.readouterr().err


@pytest.mark.parametrize("command", SUBCOMMANDS)
def test_every_command_has_help(command, capfd):
    with pytest.raises(SystemExit, match=r"^0$"):
        parse([command, "--help"])
    assert capfd.readouterr().out.startswith(f"usage: stillframe {command} ")


def test_verbose_counts_before_or_after_the_commands_name():
    lines = ["-v", "dump", "-p1"], ["dump", "-v", "-p1"], ["dump", "-p1"]
    assert [parse(words).verbose for words in lines] == [True, True, False]

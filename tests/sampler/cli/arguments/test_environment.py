"""Flags from the environment."""

import os
import re
import sys

import pytest

from stillframe.sampler.cli.arguments.command_line import parse
from tests.harness import stillframe


@pytest.fixture
def parsed(monkeypatch):
    """Parses the words after `agent`, with these STILLFRAME_ variables and no others."""

    def parsed(*words, command="agent", **variables):
        for name in [each for each in os.environ if each.startswith("STILLFRAME_")]:
            monkeypatch.delenv(name)
        for name, value in {"STORE": "profiles", **variables}.items():
            monkeypatch.setenv(f"STILLFRAME_{name}", value)
        return parse([command, *words])

    return parsed


@pytest.fixture
def refusal(parsed, capfd):
    def refusal(*words, **variables):
        with pytest.raises(SystemExit, match="2"):
            parsed(*words, **variables)
        return capfd.readouterr().err

    return refusal


@pytest.mark.parametrize("command", ["agent", "snapshot"])
def test_a_variable_stands_for_its_flag_without_the_space_around_it(parsed, command):
    found = parsed(command=command, MATCH="a, b\r\n", MAX_AGE=" 2d\r", STORE="s\r", SERVICE="-p")
    assert (found.match.pattern, found.max_age, found.store, found.service) == ("a, b", 2 * 86_400, "s", "-p")


@pytest.mark.parametrize("words", [["--rate", "5"], ["--rate=5"], ["-r", "5"], ["-r5"], ["-vr5"]], ids=" ".join)
def test_the_command_line_wins_however_it_is_spelled_even_over_a_bad_variable(parsed, words):
    assert parsed(*words, PID="1", RATE="7").rate == parsed(*words, PID="1", RATE="fast").rate == 5


def test_either_way_of_naming_targets_wins_over_the_others_variable(parsed, refusal):
    for words in ["--pid", "7"], ["-p7"]:
        found = parsed(*words, MATCH="shop")
        assert (found.pid, found.match) == (7, None)
    assert parsed("--match=shop", PID="7").pid is None
    for said in refusal(PID="7", MATCH="shop"), refusal("--match=shop", "-p7"), refusal():
        assert "give either --pid PID or --match REGEX" in said


def test_lists_are_split_at_commas_and_lines_and_headers_only_at_lines(parsed):
    found = parsed(PID="1", EVENT="app:a, app:b\r\napp:c,\r\n", PUSH_HEADER="Accept: a, b\r\n\r\nX-Key: [c]\r\n")
    assert (found.event, found.push_header) == (["a", "b", "c"], [("Accept", "a, b"), ("X-Key", "[c]")])


def test_a_list_on_the_command_line_replaces_its_variable_and_no_other(parsed):
    found = parsed("--push", "s3://flag", PID="1", PUSH="s3://variable", PUSH_HEADER="A: b")
    assert [url.netloc for _, url in found.push] == ["flag"] and found.push_header == [("A", "b")]


def test_a_switch_takes_the_usual_words_in_any_case(parsed):
    for text in "1", "True", "YES", "on\r":
        found = parsed(PID="1", TASKS=text, NO_SUBPROCESSES=text, VERBOSE=text)
        assert (found.tasks, found.subprocesses, found.verbose) == (True, False, True)
    for text in "0", "False", "NO", " off":
        found = parsed(PID="1", TASKS=text, NO_SUBPROCESSES=text, VERBOSE=text)
        assert (found.tasks, found.subprocesses, found.verbose) == (False, True, False)


@pytest.mark.parametrize("blank", ["", " \r"])
def test_a_blank_variable_counts_as_unset(parsed, blank):
    blanks = dict.fromkeys(["MATCH", "RATE", "TASKS", "PUSH", "PUSH_OMIT", "TOKEN_FILE"], blank)
    assert parsed(PID="1", **blanks) == parsed(PID="1")


@pytest.mark.parametrize(
    ("name", "value", "said"),
    [
        ("RATE", "fast", "STILLFRAME_RATE: 'fast' is not a rate. Give"),
        ("MODE", "heap", "STILLFRAME_MODE: invalid choice: 'heap'"),
        ("TASKS", "maybe", "STILLFRAME_TASKS: 'maybe'. Expecting 'true', 'false'"),
        ("PUSH", "s3://good,https://user:hunter2@host", "STILLFRAME_PUSH: it does not say which protocol"),
        ("PUSH_HEADER", "hunter2", "STILLFRAME_PUSH_HEADER: it is not a header"),
    ],
)
def test_an_error_names_the_variable_and_quotes_no_secret(refusal, name, value, said):
    assert said in (message := refusal(PID="1", **{name: value})) and "hunter2" not in message


def test_an_error_on_the_command_line_is_not_blamed_on_a_variable(refusal):
    assert "argument -r/--rate: 'fast'" in refusal("-rfast", PID="1", RATE="5")
    assert "unrecognized arguments: --max-a" in refusal("--max-a", "1d", PID="1", MAX_AGE="2d")
    assert re.search("unrecognized arguments: .*--rate 5", refusal("--", "--rate", "5", PID="1", RATE="7"))


def test_a_misspelt_variable_gets_a_hint_even_before_an_error_and_one_from_kubernetes_does_not(refusal, monkeypatch):
    monkeypatch.setenv("stillframe_rate", "5")
    said = refusal(TASKS="maybe", MAXAGE="1d", TOKN="x", PORT="80", TOKEN="x", PROBE="x")
    assert re.findall(r"(\w+) is ignored. Did you mean (\w+)", said) == [
        ("stillframe_rate", "STILLFRAME_RATE"),
        ("STILLFRAME_MAXAGE", "STILLFRAME_MAX_AGE"),
        ("STILLFRAME_TOKN", "STILLFRAME_TOKEN"),
    ]


def test_a_bad_variable_does_not_hide_the_help():
    assert "--max-age" in stillframe("agent", "--help", env={**os.environ, "STILLFRAME_RATE": "fast"}).stdout


def test_other_commands_ignore_the_environment(parsed):
    found = parsed("--", "agent", "--rate", "5", command="record", RATE="7", PID="1")
    assert (found.rate, found.pid, found.command) == (100, None, ["agent", "--rate", "5"])


def test_a_token_can_come_from_a_pipe_which_can_be_read_only_once(parsed, spawn):
    pipe = f"/dev/fd/{spawn(sys.executable, '-c', 'print(42)').stdout.fileno()}"
    assert parsed("--token-file", pipe, PID="1").token_file == "42"

"""Label files, which have the format of the built-in sources."""

import json
import re
from pathlib import Path

import pytest

from stillframe import Target
from stillframe.attach.labels import built_in
from stillframe.attach.labels.sources import MAX_FILE_SIZE, load
from stillframe.attach.labels.versions import CHECK_THE_PATH
from tests.harness import ROOT, STILLFRAME, TARGETS, gather, interpreter, record, stillframe, wait_until_parked

RULES = """\
name = "Jobs"

[[rule]]
label = "endpoint"
format = "job {}"
path = ["{start,run}():job.{title,name}"]

[[rule]]
label = "endpoint"
role = "fallback"
format = "[no name]"
path = "run():job.name.none()"

[[rule]]
label = "tenant"
type = "str"
path = "module __main__:current.tenant.slug"
"""


@pytest.fixture
def write(tmp_path):
    def write(text, name="jobs.toml"):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return tmp_path / name

    return write


def test_a_file_gives_labels_and_a_flag_wins_over_it(start, write, engine):
    target = start(interpreter("3.12"), "job_runner.py")
    wait_until_parked(target.pid)
    threads = Target(target.pid).dump(label_files=write(RULES), engine=engine, on_warning=pytest.fail).threads
    labels = {each.name: each.labels for each in threads}
    assert labels["plain"] == {"endpoint": "job mail", "tenant": "acme"}
    assert (labels["no name"], labels["MainThread"]) == ({"endpoint": "[no name]"}, {})
    assert labels["unbound"] == {"endpoint": "job outer"}  # a rule goes on to the next frame
    flags = (
        "--labels",
        write(RULES),
        "--label",
        "tenant=module __main__:RELEASE",
        "--no-auto-labels",
        "--engine",
        engine,
    )
    threads = json.loads(stillframe("dump", "-p", target.pid, "--json", *flags).stdout)["threads"]
    assert next(x["labels"] for x in threads if x["name"] == "other") == {"endpoint": "job resize", "tenant": "blue"}


def test_another_process_reads_a_heap_that_was_labelled_by_a_file(spawn, write, tmp_path):
    program = interpreter("3.12"), TARGETS / "job_runner.py"
    flags = "--labels", write(RULES), "--interval", "1k", "-o", tmp_path / "h.pb.gz"
    launcher = spawn(*STILLFRAME, "heap", *flags, "--", *program, "busy")
    launcher.hear()
    (pid,) = (each.pid for each in launcher.descendants() if "busy" in each.cmdline())
    while not (profile := record("--pid", pid, command="heap")).within("resize"):
        pass
    assert {each.labels["endpoint"] for each in profile.within("resize")} == {"job resize"}


def test_a_thread_local_that_is_not_set_is_no_misfit(start, write):
    target = start(interpreter("3.12"), "job_runner.py", "busy")
    rules = '[[rule]]\nlabel = "{}"\npath = "module __main__:{}.user"\n'
    assert not gather(
        target.pid, 10, label_files=write(rules.format("a", "current") + rules.format("b", "defaults"))
    ).stderr


def test_rules_that_do_not_fit_give_one_warning_and_optional_ones_none(start, write):
    target = start(interpreter("3.12"), "job_runner.py", "busy")
    rule = '[[rule]]\nlabel = "{}"\npath = "run():job.{}"\noptional = {}\n'
    rules = rule.format("a", "title", "false") + rule.format("b", "work", "false") + rule.format("c", "title", "true")
    warning = "jobs gives no a or b: its objects do not fit the paths of its rules. " + CHECK_THE_PATH
    assert gather(target.pid, 10, label_files=[write(rules)]).stderr == f"warning: {warning}\n"


@pytest.mark.parametrize(
    "saved",
    [
        RULES.replace("\n", "\r\n"),
        "\ufeff" + RULES,
        RULES.replace("\n", "  \n\n").rstrip(),
        re.sub(r'(?m)^\w+ =|\[\[rule|"fallback"|"str"', lambda found: found[0].upper(), RULES),
        RULES.replace('"endpoint"', '" endpoint "').replace('slug"', 'slug "'),
    ],
    ids=["crlf", "bom", "blank lines", "upper case", "spaces"],
)
def test_a_file_as_people_save_it_means_the_same(write, saved):
    assert load(write(saved, "other.toml")) == load(write(RULES))


@pytest.mark.parametrize(
    ("before", "after", "line", "remedy"),
    [
        ('name = "Jobs"', 'nmae = "Jobs"', 1, "Use name, module"),
        ('name = "Jobs"', 'label = "Jobs"', 1, "Move it below a line [[rule]]"),
        ('name = "Jobs"', 'module = "shop/jobs.py"', 1, "as `import` takes it"),
        ('name = "Jobs"', "order = true", 1, "a whole number"),
        ('name = "Jobs"', 'oldest = "new"', 1, "numbers with dots"),
        ('role = "fallback"', "role = fallback", 10, "key = 'text'"),
        ('role = "fallback"', 'role = "spare"', 10, "one of value, fallback, prefix, waiter"),
        ('role = "fallback"', 'Label = "other"', 9, "lower case"),
        ('role = "fallback"', 'module = "shop"', 10, "Move it above the first [[rule]]"),
        ('type = "str"', 'type = "text"', 16, "one of str, int"),
        ('label = "tenant"', "", 14, "Add a line such as label"),
        ('label = "tenant"', "label = 7", 15, "text in quotes"),
        ('path = "run():job.name.none()"', "", 8, "Add a line such as path"),
        ('path = "run():job.name.none()"', 'path = [\n"a.b",\n"run():",\n]', 14, "FUNCTION():LOCAL"),
        ('path = "run():job.name.none()"', "path = [1]", 12, "or a list of it"),
        ('"job {}"', '"job {name}"', 5, "at most one of {}, {route}"),
        ("{title,name}", "{a,b}" * 60, 6, "at most 256"),
        ("{title,name}", "{having(a,b}", 6, "Close it"),
        ("tenant.slug", "t\xe9", 17, "Save the file as UTF-8"),
        (RULES, "", 1, "Add a line [[rule]]"),
        (RULES, "rule = " + "[" * 5000, 1, "key = 'text'"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_mistake_gets_its_file_its_line_and_its_remedy(write, before, after, line, remedy):
    file = write(RULES.replace(before, after).encode("latin-1"))
    with pytest.raises(ValueError) as refusal:
        load(file)
    assert str(refusal.value).startswith(f"{file}, line {line}: ") and remedy in str(refusal.value)


def test_the_command_refuses_a_bad_file_and_what_is_past_a_limit(write, tmp_path):
    def refusal(*files):
        return stillframe("dump", "--pid", 2**22 + 1, *(f"--labels={each}" for each in files), status=2).stderr

    assert "No such file" in refusal(tmp_path / "absent.toml")
    assert "jobs.toml, line 16: 'text' is not a type" in refusal(write(RULES.replace('"str"', '"text"')))
    assert "larger than 256 KiB" in refusal(write("#" * MAX_FILE_SIZE + "\n"))
    many = write(RULES.replace("{title,name}", "{a,b}" * 6))
    assert "260 paths, which is too many" in refusal(many, many)


def test_the_sources_that_the_build_saved_are_those_of_the_files():
    checksum, _ = json.loads(Path(built_in.__file__).with_name("_parsed.json").read_text())
    assert checksum == built_in._checksum() and built_in.built_in() == built_in.parsed()


def test_the_manuals_examples_are_valid(write):
    examples = re.findall(r"```toml\n(.*?)```", (ROOT / "docs/label-files.md").read_text(), re.S)
    assert examples and all(load(write(each)).rules for each in examples)

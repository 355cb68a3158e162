import pytest

from stillframe.attach.cpython.limits import MAX_LABEL, MAX_LABELS
from stillframe.attach.helper.label_runs import LabelDecoder
from stillframe.attach.helper.wire import Value
from stillframe.attach.labels.planning import compile_label
from stillframe.attach.labels.plans import Kind, Step
from stillframe.attach.labels.resolve import Resolver
from tests.harness import threads_by_name, wait_until_parked

PATHS = {
    "index": "app.request.list.1",
    "last": "app.request.list[-1]",
    "beyond": "app.request.list.3",
    "number": "app.request['by number'][392]",
    "minus": "app.request['by number'].-1",
    "route": 'app.request["http.route"]',
    "prefix": "app.request.span-*.1",
    "digits": "app.request.7",
    "name": "app.request.name",
    "default": "app.request.default",
    "computed": "app.request.computed",
    "unset": "app.request.unset",
    "direct": "other7",
    "nowhere": "no_such_variable.name",
}


def test_labels_are_read_from_every_kind_of_context_and_value(start, python, engine):
    target = start(python, "labelled.py")
    wait_until_parked(target.pid)
    flags = ["--engine", engine, *(f"--label={key}={path}" for key, path in PATHS.items())]
    labels = {name: thread["labels"] for name, thread in threads_by_name(target.pid, *flags).items()}

    assert labels["none"] == labels["MainThread"] == labels["not a dict"] == {}
    assert labels["scalars"] == {
        "str": "acme",
        "empty": "",
        "latin": "größe",
        "wide": "计算",
        "astral": "🔥",
        "surrogates": "🔥",  # JSON joins the pair
        "long": "x" * MAX_LABEL + "…",
        "zero": "0",
        "negative": "-5",
        "big": str(2**128 + 1),
        "true": "True",
        "false": "False",
        "float": "0.1",
        "bytes": "café\\xff",
        "none": "None",
        "uuid": "12345678-1234-5678-1234-567812345678",
        "str enum": "red",
        "int enum": "3",
    }
    assert labels["split dict"] == {"first": "1", "name": "split"}
    assert labels["two variables"] == {"one": "1", "two": "2"}
    assert labels["crowd"] == {"found": "yes", "direct": "1"}
    assert labels["many"] == {f"k{i}": str(i) for i in range(MAX_LABELS)}
    assert labels["paths"] == {
        "index": "b",
        "last": "c",
        "number": "49",
        "minus": "minus one",
        "route": "/items/{id}",
        "prefix": "42",
        "digits": "text key",
        "kept": "yes",
    }
    instances = {name.split()[1]: found for name, found in labels.items() if name.startswith("instance")}
    assert len(instances) == 12
    for kind, found in instances.items():
        inherits = kind in ("plain", "materialized", "crowded")
        assert found == {"name": kind, **({"default": "from the class"} if inherits else {})}

    assert labels["changing"] == {"step": "first", "gone": "1"}
    target.ask()
    changed = threads_by_name(target.pid, "--engine", engine)["changing"]["labels"]
    assert changed == {"step": "second", **{f"new{i}": str(i) for i in range(20)}}


def test_a_dotted_path_tries_the_longest_variable_name_first():
    assert [plan.steps for plan in compile_label(" k ", " a.b[0] ")] == [
        (Step("a.b", Kind.VARIABLE), Step("0", Kind.NUMBER)),
        (Step("a", Kind.VARIABLE), Step("b"), Step("0", Kind.NUMBER)),
    ]


@pytest.mark.parametrize("spec", ["", "k", "k=", "=v", "k=v.", "k=.v", "k=v..a", "k=v[", "k=[0]", "k=v[a]", "k=v[0]x"])
def test_a_malformed_label_is_refused(spec):
    with pytest.raises(ValueError, match="ContextVar"):
        compile_label(*spec.partition("=")[::2])


def test_runs_of_labels_that_have_one_size_are_not_confused():
    decoder = LabelDecoder(Resolver())
    pairs = [("k" * size, f"{number:0{12 - size}}") for number in range(3) for size in range(1, 12)]
    for key, value in pairs * 2:
        assert decoder.decode(Value.of(key).encode() + Value.of(value).encode()) == ((key, value),)

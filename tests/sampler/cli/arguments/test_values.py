"""The values of flags, as people type them."""

from argparse import ArgumentTypeError

import pytest

from stillframe.sampler.cli.arguments import values


@pytest.mark.parametrize(
    ("text", "seconds"),
    [
        ("30", 30),
        ("0.5", 0.5),
        (".5s", 0.5),
        ("30S", 30),
        (" 30 s\r", 30),
        ("5m", 300),
        ("1m30s", 90),
        ("2 min", 120),
        ("250ms", 0.25),
        ("50µs", 5e-5),
        ("1h", 3600),
        ("1e1", 10),
    ],
)
def test_a_duration_as_people_type_it(text, seconds):
    assert values.duration(text) == pytest.approx(seconds)


@pytest.mark.parametrize("text", ["", "0", "-1", "abc", "nan", "inf", "1,5", "5x", "1m30", "1e400", "9" * 5000, "s"])
def test_a_bad_duration_is_refused(text):
    with pytest.raises(ArgumentTypeError, match="Give"):
        values.duration(text)


def test_a_rate_as_people_type_it():
    assert [values.rate(text) for text in ("100", "99.5", "100Hz", " 100 hz", "1k", "2kHz")] == [
        100,
        99.5,
        100,
        100,
        1000,
        2000,
    ]

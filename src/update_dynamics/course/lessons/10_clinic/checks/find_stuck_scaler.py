import re
from functools import partial

import pytest

from update_dynamics.course.expectations import expect, failure_from
from update_dynamics.locale import Translator, translatable

from ..unseen import expect_on, runs_of

tr = Translator(__file__)

KINDS = {
    "+": translatable("applied"),
    "x": translatable("overflow"),
    "0": translatable("finite but not applied"),
}


def gives(answer, pattern, patience, expected, first=1):
    records = [
        {"attempt": attempt, "applied": mark == "+", "finite": mark != "x"}
        for attempt, mark in enumerate(pattern, first)
    ]
    kinds = tr(", ").join(tr(KINDS[mark]) for mark in pattern)
    given = tr(
        "patience {patience}; from attempt {first}: [{kinds}]",
        patience=patience,
        first=first,
        kinds=kinds,
    )
    try:
        got = answer(records, patience)
    except Exception as error:
        raise failure_from(error, given, repr(expected)) from None
    expect(got, expected, given=given)


def test_start_of_the_streak(answer):
    gives(answer, "++xxxx+", 3, 3)


@pytest.mark.parametrize("pattern", ["+++", ""])
def test_no_overflow(answer, pattern):
    gives(answer, pattern, 2, None)


@pytest.mark.parametrize(
    ("pattern", "patience", "start"), [("+xx+", 3, None), ("+xxx+", 3, 2), ("++x+", 1, 3)]
)
def test_patience(answer, pattern, patience, start):
    gives(answer, pattern, patience, start)


def test_in_a_row(answer):
    gives(answer, "+x+x+x+", 2, None)


@pytest.mark.parametrize("pattern", ["++xxx", "++xx"])
def test_streak_at_the_end(answer, pattern):
    gives(answer, pattern, 2, 3)


@pytest.mark.parametrize(
    ("pattern", "start"), [("xxxx++", None), ("xxx+xxx+", 5), ("xxx", None), ("0xxx+", None)]
)
def test_search_at_the_start(answer, pattern, start):
    gives(answer, pattern, 2, start)


@pytest.mark.parametrize("pattern", ["+000+", "+x0x+"])
def test_other_skips(answer, pattern):
    gives(answer, pattern, 2, None)


def test_first_streak(answer):
    gives(answer, "+x+xxx+xxxx+", 2, 4)


def test_resumed_log(answer, rng):
    first = rng.randint(100, 900)
    gives(answer, "++xxx+", 2, first + 2, first)


def test_unseen_runs(answer):
    for run in runs_of("overflow", "healthy_float16", "labels_masked"):
        marks = "".join("+" if finite else "x" for finite in run["columns"]["finite"])
        streak = re.search(r"\+xxxx", marks)
        expect_on(run, partial(answer, run["records"], 4), streak and streak.start() + 2)

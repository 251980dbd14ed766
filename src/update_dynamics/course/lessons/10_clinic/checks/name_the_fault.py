from functools import partial

from ..unseen import expect_on, runs_of


def names(answer, case, expected=None):
    for run in runs_of(case):
        expect_on(run, partial(answer, run["records"]), expected or case)


def test_healthy(answer):
    names(answer, "healthy")


def test_labels_masked(answer):
    names(answer, "labels_masked")


def test_wrong_clock(answer):
    names(answer, "wrong_clock")


def test_rate_too_high(answer):
    names(answer, "rate_too_high")


def test_clip_too_low(answer):
    names(answer, "clip_too_low")


def test_bfloat16_rounding(answer):
    names(answer, "bfloat16_rounding")


def test_frozen_layer(answer):
    names(answer, "frozen_layer")


def test_never_cleared(answer):
    names(answer, "never_cleared")


def test_forgetting(answer):
    names(answer, "forgetting")


def test_healthy_with_clipping(answer):
    names(answer, "healthy_sgd", "healthy")


def test_healthy_with_skips(answer):
    names(answer, "healthy_float16", "healthy")

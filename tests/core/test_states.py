"""The default rules are held to lesson 06's checks; here is what only the library does."""

import math

import pytest

from update_dynamics import summarize_update_state

METRICS = {"finite": True, "gradient_norm": 2.0, "clip_scale": 0.3, "parameter_delta_norm": 1e-6}


@pytest.mark.parametrize(
    ("thresholds", "state"),
    [
        ({}, "observe_with_evaluation"),
        ({"heavy_clip_threshold": 0.5}, "heavily_clipped"),
        ({"heavy_clip_threshold": 0.3}, "observe_with_evaluation"),
        ({"low_motion_threshold": 1e-6}, "low_parameter_motion"),
    ],
)
def test_callers_set_the_thresholds(thresholds, state):
    assert summarize_update_state(**METRICS, **thresholds)["state"] == state


@pytest.mark.parametrize("value", [-0.1, math.nan, math.inf])
@pytest.mark.parametrize("name", ["heavy_clip_threshold", "low_motion_threshold"])
def test_impossible_thresholds(name, value):
    with pytest.raises(ValueError, match=name):
        summarize_update_state(**METRICS, **{name: value})


def test_a_blocked_update_needs_no_numbers():
    summary = summarize_update_state(**dict.fromkeys(METRICS) | {"finite": False})
    assert summary["state"] == "blocked_nonfinite"

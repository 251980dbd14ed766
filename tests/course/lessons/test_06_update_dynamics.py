"""What the lesson's prose says about its experiments is true."""

from dataclasses import asdict

import pytest

import update_dynamics as ud
from update_dynamics.course.catalog import load_course
from update_dynamics.experiment.tiny import text_batch

runs = load_course().lesson("06").module("runs")


def state_of(update):
    metrics = asdict(update)
    del metrics["loss"]
    return ud.summarize_update_state(**metrics)["state"]


def test_the_run_with_the_larger_gradient_moves_less():
    batch = runs.training_batch(70)
    first = runs.sgd_update(runs.fresh_model(), batch, lr=0.001, max_norm=1.0, loss_factor=100)
    second = runs.sgd_update(runs.fresh_model(), batch, lr=0.1)
    assert first.gradient_norm == pytest.approx(100 * second.gradient_norm, rel=1e-4)
    assert first.parameter_delta_norm == pytest.approx(0.001, rel=1e-3)
    assert second.parameter_delta_norm > 10 * first.parameter_delta_norm


@pytest.mark.parametrize(
    ("name", "state"),
    [
        ("A", "no_gradient"),
        ("B", "observe_with_evaluation"),
        ("C", "blocked_nonfinite"),
        ("D", "low_parameter_motion"),
        ("E", "heavily_clipped"),
    ],
)
def test_each_state_is_really_trained(name, state):
    states = [state_of(update) for update in runs.mystery_run(name)]
    assert states == ["observe_with_evaluation"] * 4 + [state] * 4


def test_ordinary_updates_can_make_a_model_worse():
    model, batch = runs.fresh_model(), text_batch(["Quick zebras vex 12 jumpy foxes!"])
    before = runs.held_out_loss(model)
    updates = [runs.sgd_update(model, batch, lr=0.05, max_norm=1.0) for _ in range(40)]
    assert {state_of(update) for update in updates} == {"observe_with_evaluation"}
    assert updates[-1].loss < updates[0].loss - 0.5
    assert runs.held_out_loss(model) > before + 0.1

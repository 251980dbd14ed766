from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.nn.utils import parameters_to_vector

from update_dynamics import UpdateMonitor
from update_dynamics._errors import UserError
from update_dynamics.experiment.pretraining.batches import plan_updates, stack_rows
from update_dynamics.experiment.pretraining.checkpoints import load_checkpoint, save_checkpoint
from update_dynamics.experiment.pretraining.config import PretrainConfig
from update_dynamics.experiment.pretraining.models import (
    build_model,
    logits_and_routing,
    sample_text,
)
from update_dynamics.experiment.pretraining.run import Run, rate_share
from update_dynamics.experiment.pretraining.tokens import prepare_corpus
from update_dynamics.locale import using_language

STORED = Path(__file__).parents[2] / "fixtures" / "pretraining-checkpoint-v1.pt"
SMALL = PretrainConfig(
    hidden_size=16, num_layers=1, vocab_size=259, batch_size=2, accumulation_steps=2, warmup_steps=2
)
ROWS = [
    (torch.arange(6) + row, torch.arange(6) + row + 1, torch.arange(6) <= row % 5)
    for row in range(10)
]


def train(run, until=None):
    config = run.config
    monitor = UpdateMonitor(
        run.model, run.optimizer, max_norm=1.0, scaler=run.scaler, scheduler=run.scheduler
    )
    for update in range(len(run.plan))[len(run.history) : until]:
        for inputs, targets, mask in run.micro_batches(update):
            with torch.autocast(config.device, config.dtype, config.dtype != torch.float32):
                logits = run.model(inputs).logits
            loss = torch.nn.functional.cross_entropy(logits[mask == 1].float(), targets[mask == 1])
            monitor.backward(loss, mask.sum())
        record = monitor.step()
        run.history.append({"loss": np.float64(record.loss), "scale": record.loss_scale})
    return parameters_to_vector(run.model.parameters())


@pytest.mark.parametrize(("use_moe", "count"), [(False, 8_915_456), (True, 26_221_056)])
def test_model_sizes(use_moe, count):
    model = build_model(PretrainConfig(use_moe=use_moe))
    assert sum(parameter.numel() for parameter in model.parameters()) == count
    assert model.model.layers[0].self_attn.scaling == 0.125


def test_model_and_sample_follow_their_seeds_alone():
    tokenizer = prepare_corpus(map(str, range(20)), 259).tokenizer
    state = torch.get_rng_state()
    texts = [sample_text(build_model(SMALL), tokenizer, "Hi", tokens=8, seed=s) for s in (0, 0, 1)]
    assert texts[0] == texts[1] != texts[2]
    assert texts[0].startswith("Hi")
    assert torch.equal(state, torch.get_rng_state())


def test_each_epoch_has_every_row_once_in_its_own_order():
    plan = plan_updates(10, SMALL)
    assert [len(update) for update in plan] == [4, 4, 2] * 2
    first, second = ([row for update in part for row in update] for part in (plan[:3], plan[3:]))
    assert first != second
    assert sorted(first) == sorted(second) == list(range(10))
    assert plan_updates(10, replace(SMALL, max_steps=4)) == plan[:4]


def test_micro_batches_drop_padding_and_no_target():
    batches = stack_rows(ROWS, [4, 0, 3, 1, 2], SMALL)
    assert [mask.sum(1).tolist() for _, _, mask in batches] == [[1, 2], [3, 4], [5]]
    assert [part.tolist() for part in batches[0]] == [
        [[0, 1], [1, 2]],
        [[1, 2], [2, 3]],
        [[1, 0], [1, 1]],
    ]


def test_schedule_is_a_ramp_and_then_torchs_cosine():
    optimizer = torch.optim.SGD([torch.zeros(1)], lr=1.0)
    cosine = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, T_max=6, eta_min=0.1)
    expected = [0.25, 0.5, 0.75, 1.0]
    for _ in range(7):
        expected += cosine.get_last_lr()
        optimizer.step()
        cosine.step()
    assert [rate_share(k, warmup=4, total=10) for k in range(11)] == pytest.approx(expected)


@pytest.mark.parametrize("stop", [1, 3, 4])
@pytest.mark.parametrize("changes", [{}, {"use_moe": True}, {"dtype": torch.float16}], ids=str)
def test_resumed_run_equals_the_uninterrupted_one(tmp_path, changes, stop):
    config = replace(SMALL, **changes)
    whole, first_part = Run(config, ROWS), Run(config, ROWS)
    train(first_part, stop)
    save_checkpoint(first_part, tmp_path / "run.pt")
    resumed = load_checkpoint(tmp_path / "run.pt", ROWS)
    assert torch.equal(train(resumed), train(whole))
    assert resumed.history == whole.history
    assert resumed.scaler.state_dict() == whole.scaler.state_dict()


@pytest.mark.cuda
@pytest.mark.parametrize("use_moe", [False, True])
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_resumed_run_on_a_gpu(tmp_path, dtype, use_moe):
    run = Run(replace(SMALL, device="cuda", dtype=dtype, use_moe=use_moe), ROWS)
    train(run, 3)
    save_checkpoint(run, tmp_path / "run.pt")
    resumed = load_checkpoint(tmp_path / "run.pt", ROWS)
    torch.testing.assert_close(train(resumed), train(run), rtol=0, atol=1e-4)


def test_stored_checkpoint_still_resumes():
    run = load_checkpoint(STORED, ROWS)
    assert (run.config, len(run.history), run.scheduler.last_epoch) == (SMALL, 1, 1)
    train(run)
    assert run.history[-1]["loss"] < run.history[0]["loss"]


def test_checkpoint_does_not_depend_on_the_language(tmp_path):
    for language in ("en", "zh"):
        with using_language(language):
            run = Run(SMALL, ROWS)
            train(run, 1)
            save_checkpoint(run, tmp_path / language)
    assert (tmp_path / "en").read_bytes() == (tmp_path / "zh").read_bytes()


def test_checkpoint_of_other_rows_is_refused():
    with pytest.raises(UserError, match="other rows"):
        load_checkpoint(STORED, ROWS[::-1])


def test_unusable_checkpoint(tmp_path):
    path = tmp_path / "run.pt"
    with pytest.raises(UserError, match="is not a file"):
        load_checkpoint(path, ROWS)
    torch.save({"weight": torch.ones(1)}, path)
    for content in (path.read_bytes(), b"", b"some text", STORED.read_bytes()[:5000]):
        path.write_bytes(content)
        with pytest.raises(UserError, match="no readable"):
            load_checkpoint(path, ROWS)
    with pytest.raises(UserError, match="cannot be written"):
        save_checkpoint(Run(SMALL, ROWS), tmp_path)


def test_checkpoint_without_one_of_its_parts(tmp_path):
    state = torch.load(STORED, weights_only=True)
    del state["optimizer"]
    torch.save(state, tmp_path / "run.pt")
    with pytest.raises(UserError, match=r"damaged.*optimizer"):
        load_checkpoint(tmp_path / "run.pt", ROWS)


def test_a_checkpoint_from_a_gpu_opens_on_a_cpu(tmp_path):
    state = torch.load(STORED, weights_only=True)
    state["config"]["device"] = "cuda"
    torch.save(state, tmp_path / "run.pt")
    assert load_checkpoint(tmp_path / "run.pt", ROWS, device="cpu").config == SMALL


def test_routing_is_the_routers_own_and_can_be_trained():
    model = build_model(replace(SMALL, use_moe=True, num_layers=2))
    router = model.model.layers[1].block_sparse_moe.router
    seen = []
    router.register_forward_pre_hook(lambda _, arguments: seen.append(arguments[0]))
    logits, routing = logits_and_routing(model, torch.arange(6).view(2, 3))
    assert (logits.shape, len(routing)) == ((2, 3, 259), 2)
    torch.testing.assert_close(routing[1], (seen[0] @ router.weight.T).view(2, 3, 4))
    assert routing[1].requires_grad

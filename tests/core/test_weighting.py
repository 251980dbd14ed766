from fractions import Fraction

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from update_dynamics import count_valid_targets
from update_dynamics import merge_token_weighted_gradients as merge
from update_dynamics.experiment.tiny import text_batch, tiny_model


@settings(derandomize=True, max_examples=150, deadline=None, database=None)
@given(st.data(), st.sampled_from([torch.float16, torch.bfloat16, torch.float32, torch.float64]))
def test_merge_is_the_exact_mean_rounded_to_the_dtype(data, dtype):
    limits = torch.finfo(dtype)
    bound = min(limits.max, 1e308)
    pair = st.tuples(st.floats(-bound, bound), st.integers(1, 10**6))
    values, counts = zip(*data.draw(st.lists(pair, min_size=1, max_size=8)), strict=True)
    parts = [torch.tensor([value], dtype=torch.float64).to(dtype) for value in values]
    stored = [part.item() for part in parts]
    exact = float(sum(Fraction(v) * n for v, n in zip(stored, counts, strict=True)) / sum(counts))
    merged = merge(parts, counts)
    assert merged.dtype == dtype
    slack = max(map(abs, stored)) * 1e-14 + limits.tiny
    assert merged.item() == pytest.approx(exact, rel=limits.eps, abs=slack)
    assert [part.item() for part in parts] == stored


@pytest.mark.parametrize(
    ("dtype", "value", "copies"), [(torch.bfloat16, 1.0, 512), (torch.float16, 1e-6, 64)]
)
def test_many_16_bit_parts_keep_their_value(dtype, value, copies):
    part = torch.tensor([value], dtype=dtype)
    assert torch.equal(merge([part] * copies, [1] * copies), part)


@pytest.mark.parametrize("counts", [[1, 3], [1.0, 3.0], np.array([1, 3]), torch.tensor([1, 3])])
@pytest.mark.parametrize("dtype", [torch.float32, torch.int64])
def test_merge_by_hand(counts, dtype):
    parts = (torch.tensor(part, dtype=dtype) for part in ([2, 4], [8, 10]))
    assert merge(parts, counts).tolist() == [6.5, 8.5]


def test_merge_of_sparse_parts():
    first, second = torch.tensor([4.0, 0.0]), torch.tensor([0.0, 8.0])
    assert merge([first.to_sparse(), second.to_sparse()], [1, 3]).values().tolist() == [1, 6]
    assert merge([first.to_sparse(), second], [1, 3]).tolist() == [1, 6]


def test_a_single_part_is_not_handed_back_itself():
    part = torch.ones(2, dtype=torch.float64)
    merge([part], [3]).zero_()
    assert part.tolist() == [1, 1]


@pytest.mark.parametrize("count", [1.5, True, float("nan"), float("inf"), "2", torch.ones(2)])
def test_merge_refuses_counts_that_are_not_whole(count):
    with pytest.raises(ValueError, match="whole number"):
        merge([torch.ones(1)], [count])


def test_merged_micro_batches_equal_a_real_models_full_batch():
    model, texts = tiny_model().double(), ["ab", "a much longer sentence", "in between"]

    def gradient(batch):
        return torch.autograd.grad(model(**batch).loss, model.lm_head.weight)[0]

    batches = [text_batch([text]) for text in texts]
    counts = [count_valid_targets(batch["labels"]) for batch in batches]
    assert counts == [2, 22, 10]
    merged = merge(map(gradient, batches), counts)
    torch.testing.assert_close(merged, gradient(text_batch(texts)), rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize(
    ("labels", "options", "count"),
    [
        ([1, 2, 3, 4, 5], {}, 4),
        ([1, 2, 3, 4, 5], {"shift": False}, 5),
        ([[-100, 2, 3], [1, -100, -100]], {}, 2),
        ([[5, 6, 0, 0]], {"ignore_index": 0}, 1),
        ([[-100, -100]], {}, 0),
        ([[7]], {}, 0),
    ],
)
def test_count_valid_targets(labels, options, count):
    result = count_valid_targets(torch.tensor(labels), **options)
    assert (type(result), result) == (int, count)


def test_byte_labels_are_not_taken_for_the_ignore_index():
    assert count_valid_targets(torch.tensor([1, 156, 156], dtype=torch.uint8)) == 2


@pytest.mark.parametrize("labels", [torch.tensor([1.0, 2.0]), torch.tensor(3)])
def test_count_refuses_what_is_not_a_sequence_of_ids(labels):
    with pytest.raises(ValueError, match="label"):
        count_valid_targets(labels)

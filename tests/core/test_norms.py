import math
from fractions import Fraction

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.utils._python_dispatch import TorchDispatchMode

from update_dynamics import global_clip_scale, global_norm, update_ratio

seeded = settings(derandomize=True, max_examples=150, deadline=None, database=None)
DTYPES = [torch.float16, torch.bfloat16, torch.float32, torch.float64]


@st.composite
def gradients(draw):
    dtype = draw(st.sampled_from(DTYPES))
    largest = torch.finfo(dtype).max
    values = draw(st.lists(st.floats(-largest, largest), max_size=20))
    return torch.tensor(values, dtype=torch.float64).to(dtype)


def exact_squares(tensors):
    return sum(Fraction(value) ** 2 for tensor in tensors for value in tensor.tolist())


def float64_norm(tensor):
    return np.linalg.norm(tensor.to_dense().double().numpy().ravel())


@seeded
@given(st.lists(gradients(), max_size=4))
def test_norm_matches_float64_over_the_whole_range(tensors):
    expected = math.hypot(*(value for tensor in tensors for value in tensor.tolist()))
    assert global_norm(iter(tensors)) == pytest.approx(expected, rel=1e-12, abs=5e-324)


@seeded
@given(st.lists(gradients(), max_size=4), st.floats(1e-6, 1e300))
def test_clip_scale_matches_exact_arithmetic(tensors, limit):
    before = [tensor.clone() for tensor in tensors]
    scale = global_clip_scale(iter(tensors), limit)
    squares = exact_squares(tensors)
    assert type(scale) is float
    if squares <= Fraction(limit) ** 2:
        assert scale == 1.0
    else:
        assert float(Fraction(scale) ** 2 * squares / Fraction(limit) ** 2) == pytest.approx(1)
    assert all(map(torch.equal, tensors, before))


@seeded
@given(gradients())
def test_a_limit_equal_to_the_norm_does_not_clip(gradient):
    norm = global_norm(gradient)
    assert global_clip_scale(gradient, min(norm, 1e308)) == 1.0 or norm > 1e308


@pytest.mark.parametrize(
    ("values", "limit", "scale"),
    [([3, 4], 2.5, 0.5), ([3, 4], 5, 1.0), ([0, 0], 0, 1.0), ([3, 4], 0, 0.0), ([], 1, 1.0)],
)
def test_clip_scale_by_hand(values, limit, scale):
    assert global_clip_scale(torch.tensor(values), limit) == scale


@pytest.mark.parametrize("limit", [-1.0, math.nan, math.inf])
def test_bad_limit(limit):
    with pytest.raises(ValueError, match="max_norm"):
        global_clip_scale(torch.zeros(2), limit)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("value", [math.nan, math.inf, -math.inf])
def test_non_finite_gradient(dtype, value):
    tensors = [torch.ones(2), torch.tensor([1.0, value], dtype=dtype)]
    assert global_norm(tensors) == pytest.approx(abs(value), nan_ok=True)
    with pytest.raises(ValueError, match="NaN or inf"):
        global_clip_scale(tensors, 1.0)


LAYOUTS = {
    "transposed": lambda t: t.T,
    "strided": lambda t: t[::2, 1::3],
    "expanded": lambda t: t[:1].expand(900, -1),
    "one long strided row": lambda t: t.view(1, 1, -1)[..., ::2],
    "channels last": lambda t: t.view(4, 5, 20, -1).to(memory_format=torch.channels_last),
    "scalar": lambda t: t[0, 0],
    "float8": lambda t: t.to(torch.float8_e4m3fn),
    "coo": lambda t: t.relu().to_sparse(),
    "csr": lambda t: t.relu().to_sparse_csr(),
    "csc": lambda t: t.relu().to_sparse_csc(),
    "bsr": lambda t: t.relu().to_sparse_bsr((2, 2)),
}


@pytest.mark.filterwarnings("ignore:Sparse")
@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout(layout):
    tensor = LAYOUTS[layout](torch.randn(400, 500, generator=torch.Generator().manual_seed(0)))
    assert global_norm(tensor) == pytest.approx(float64_norm(tensor), rel=1e-12)


def test_complex_nested_and_missing_gradients():
    assert global_norm(torch.tensor([3 + 4j, 12j]).conj()) == 13
    nested = torch.nested.nested_tensor([torch.ones(1), torch.ones(3)], layout=torch.jagged)
    assert global_norm(nested) == 2
    assert global_norm([None, torch.tensor([3.0], requires_grad=True), torch.tensor(4)]) == 5
    with pytest.raises(TypeError, match="found a float"):
        global_norm([3.0, 4.0])


def test_sparse_embedding_gradient_adds_repeated_rows_first():
    torch.manual_seed(0)
    ids, weights = torch.randint(300, (2000,)), torch.randn(2000, 700)
    embedding = torch.nn.Embedding(300, 700, sparse=True)
    (embedding(ids) * weights).sum().backward()
    dense = torch.zeros(300, 700, dtype=torch.float64).index_add_(0, ids, weights.double())
    assert global_norm(embedding.weight.grad) == pytest.approx(float64_norm(dense), rel=1e-12)
    assert not embedding.weight.grad.is_coalesced()


def test_repeated_sparse_entries_do_not_overflow_their_dtype():
    values = torch.tensor([6e4, 6e4], dtype=torch.float16)
    gradient = torch.sparse_coo_tensor([[0, 0]], values, (1,), check_invariants=True)
    assert global_norm(gradient) == 1.2e5


class LargestNewTensor(TorchDispatchMode):
    elements = 0

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        result = func(*args, **kwargs or {})
        if isinstance(result, torch.Tensor) and not func.is_view:
            self.elements = max(self.elements, result.numel())
        return result


def test_a_tensor_as_long_as_qwens_embedding_is_exact_and_never_copied():
    pattern = torch.rand(1000, generator=torch.Generator().manual_seed(0))
    gradient = pattern.repeat(140_000)
    with LargestNewTensor() as largest:
        norms = global_norm(gradient), global_norm(gradient.view(1000, -1)[:, ::100].T)
    assert norms[0] == pytest.approx(math.hypot(*pattern.tolist()) * math.sqrt(140_000), rel=1e-12)
    assert norms[1] == pytest.approx(math.hypot(*pattern[::100].tolist()) * math.sqrt(140_000))
    assert 0 < largest.elements <= 1 << 16


def test_update_ratio():
    assert update_ratio(0.5, 10.0) == pytest.approx(0.05)
    assert update_ratio(1e-6, 0.0) == pytest.approx(1e6)
    assert update_ratio(1.0, 1.0, eps=1.0) == 0.5


@pytest.mark.parametrize("arguments", [(-1, 1), (1, -1), (math.nan, 1), (1, math.inf), (1, 0, 0)])
def test_update_ratio_refuses_impossible_norms(arguments):
    with pytest.raises(ValueError, match="norm"):
        update_ratio(*arguments)


@pytest.mark.cuda
@pytest.mark.parametrize("dtype", DTYPES)
def test_norm_on_cuda(dtype):
    tensor = torch.randn(5_000_000).to(dtype)
    assert global_norm([tensor.cuda(), tensor]) == pytest.approx(float64_norm(tensor) * 2**0.5)

"""Every setting of a pretraining run. Importing this does not load transformers."""

import math
from dataclasses import dataclass

import torch

from ..._errors import UserError

SMALLEST_VOCABULARY = 259  # Every byte, and the three special tokens.

_SMALLEST = {
    "epochs": 1,
    "batch_size": 1,
    "accumulation_steps": 1,
    "warmup_steps": 0,
    "log_interval": 1,
    "hidden_size": 16,
    "num_layers": 1,
    "vocab_size": SMALLEST_VOCABULARY,
    "seq_len": 2,
    "max_steps": 1,
    "seed": 0,
}


@dataclass(frozen=True, kw_only=True)
class PretrainConfig:
    """The default model has 8,915,456 parameters, or 26,221,056 with `use_moe`.

    Attributes:
        batch_size: Rows in one micro-batch.
        accumulation_steps: Micro-batches in one update.
        learning_rate: The schedule's peak.
        max_norm: The clip limit.
        warmup_steps: Applied updates over which the rate rises to its peak.
        max_steps: Plan at most this many updates, however long the text is.
        log_interval: Updates between two measurements of the held-out loss.
        dtype: What the forward pass computes in. The weights are always float32.
        seq_len: Positions in one row.
        use_moe: Give each layer 4 routed experts, of which a token uses 2, and a shared one.
        balance_weight: The factor on the experts' balance loss.
    """

    epochs: int = 2
    batch_size: int = 4
    accumulation_steps: int = 4
    learning_rate: float = 5e-4
    max_norm: float = 1.0
    warmup_steps: int = 10
    max_steps: int | None = None
    log_interval: int = 35
    device: str = "cpu"
    dtype: torch.dtype = torch.float32
    hidden_size: int = 512
    num_layers: int = 2
    vocab_size: int = 6400
    seq_len: int = 128
    use_moe: bool = False
    balance_weight: float = 0.1
    seed: int = 0

    def __post_init__(self) -> None:
        for name, smallest in _SMALLEST.items():
            value = getattr(self, name)
            if value is not None or name != "max_steps":
                is_valid = type(value) is int and value >= smallest
                self._require(is_valid, name, f"a whole number from {smallest} up")
        for name in ("learning_rate", "max_norm"):
            value = getattr(self, name)
            self._require(_is_finite(value) and value > 0, name, "a finite number above 0")
        is_valid = _is_finite(self.balance_weight) and self.balance_weight >= 0
        self._require(is_valid, "balance_weight", "a finite number from 0 up")
        # Each of the 8 attention heads rotates its values in pairs.
        self._require(self.hidden_size % 16 == 0, "hidden_size", "a multiple of 16")
        self._require(self.device in ("cpu", "cuda"), "device", '"cpu" or "cuda"')
        is_valid = self.dtype in (torch.float32, torch.bfloat16, torch.float16)
        self._require(is_valid, "dtype", "torch.float32, torch.bfloat16 or torch.float16")

    def _require(self, condition: bool, name: str, wanted: str) -> None:
        if not condition:
            raise UserError(f"{name} must be {wanted}; got {getattr(self, name)!r}.")


def best_device_and_dtype() -> tuple[str, torch.dtype]:
    """A GPU in 16 bits if there is one. On many CPUs, 16 bits are far slower than 32."""
    if not torch.cuda.is_available():
        return "cpu", torch.float32
    has_bfloat16 = torch.cuda.is_bf16_supported(including_emulation=False)
    return "cuda", torch.bfloat16 if has_bfloat16 else torch.float16


def _is_finite(value: object) -> bool:
    return isinstance(value, int | float) and math.isfinite(value)

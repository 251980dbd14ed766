"""Every setting of a pretraining run. Importing this does not load transformers."""

import re
import sys
from dataclasses import dataclass, fields
from typing import Annotated, Any

import msgspec
import torch
from msgspec import Meta

from ..._errors import UserError
from ...locale import Translator, translatable

tr = Translator(__file__)

SMALLEST_VOCABULARY = 259  # Every byte, and the three special tokens.

_DTYPES = (torch.float32, torch.bfloat16, torch.float16)
_Count = Annotated[int, Meta(ge=1)]
_Positive = Annotated[float, Meta(gt=0, le=sys.float_info.max)]
# What msgspec can say about these settings, so that it can be said in another language.
_RULES = {
    "Expected (.+), got (.+)": translatable("Expected {kind}, got {detail}"),
    "Expected (.+) that's a multiple of (.+)": translatable(
        "Expected {kind} that's a multiple of {detail}"
    ),
    "Expected (.+) matching regex (.+)": translatable("Expected {kind} matching regex {detail}"),
    "Expected (`.+`) (.+)": translatable("Expected {kind} {detail}"),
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

    epochs: _Count = 2
    batch_size: _Count = 4
    accumulation_steps: _Count = 4
    learning_rate: _Positive = 5e-4
    max_norm: _Positive = 1.0
    warmup_steps: Annotated[int, Meta(ge=0)] = 10
    max_steps: _Count | None = None
    log_interval: _Count = 35
    device: Annotated[str, Meta(pattern="^(cpu|cuda)$")] = "cpu"
    dtype: torch.dtype = torch.float32
    # Each of the 8 attention heads rotates its values in pairs.
    hidden_size: Annotated[int, Meta(ge=16, multiple_of=16)] = 512
    num_layers: _Count = 2
    vocab_size: Annotated[int, Meta(ge=SMALLEST_VOCABULARY)] = 6400
    seq_len: Annotated[int, Meta(ge=2)] = 128
    use_moe: bool = False
    balance_weight: Annotated[float, Meta(ge=0, le=sys.float_info.max)] = 0.1
    seed: Annotated[int, Meta(ge=0)] = 0

    def __post_init__(self) -> None:
        if self.dtype not in _DTYPES:
            raise UserError(
                tr(
                    "dtype cannot be {value!r}. Expected one of {dtypes}.",
                    value=self.dtype,
                    dtypes=_DTYPES,
                )
            )
        for field in fields(self):
            # Any true or false value will do for a switch.
            if field.name not in ("dtype", "use_moe"):
                _validate(field.name, getattr(self, field.name), field.type)


def _validate(name: str, value: Any, annotation: Any) -> None:
    try:
        # numpy.float64 is a float too, but msgspec takes no subclass.
        msgspec.convert(float(value) if isinstance(value, float) else value, annotation)
    except msgspec.ValidationError as error:
        message = tr(
            "{name} cannot be {value!r}. {rule}.", name=name, value=value, rule=_rule(error)
        )
        raise UserError(message) from None


def _rule(error: msgspec.ValidationError) -> str:
    for pattern, text in _RULES.items():
        if found := re.fullmatch(pattern, str(error)):
            return tr(text, kind=found[1], detail=found[2])
    return str(error)


def best_device_and_dtype() -> tuple[str, torch.dtype]:
    """A GPU in 16 bits if there is one. On many CPUs, 16 bits are far slower than 32."""
    if not torch.cuda.is_available():
        return "cpu", torch.float32
    has_bfloat16 = torch.cuda.is_bf16_supported(including_emulation=False)
    return "cuda", torch.bfloat16 if has_bfloat16 else torch.float16

"""What one run of the benchmark does. Everything is validated here, before torch is imported."""

import math
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypedDict, get_type_hints

from .._errors import UserError
from ..experiment.pretraining.text import read_texts as read_texts
from ..locale import Translator
from .locations import require_name
from .validation import find_type_error
from .wording import RANDOM_SHAPE

tr = Translator(__file__)

QWEN = "Qwen/Qwen2.5-0.5B"
SMALLER_MODEL = "HuggingFaceTB/SmolLM2-135M"
TINY = "tiny"
DTYPE_BYTES = {"float32": 4, "float16": 2, "bfloat16": 2}
OPTIMIZERS = ("sgd", "adamw")
PROMPTS = (
    "Explain why gradient clipping changes an update.",
    "Compare learning rate and parameter delta.",
)

# The lowest and highest value of each whole-number setting.
_RANGES = {
    "batch_size": (1, 4096),
    "seq_len": (2, 131_072),
    "warmup_steps": (0, 10_000),
    "repeat_steps": (1, 10_000),
    "seed": (0, 2**63 - 1),
}


def require_choice(name: str, value: object, choices: Collection[str]) -> None:
    if not (isinstance(value, str) and value in choices):
        raise UserError(
            tr(
                "{name} must be one of {choices}; got {value!r}.",
                name=name,
                choices=tr(", ").join(choices),
                value=value,
            )
        )


def _is_positive(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and 0 < value < math.inf


@dataclass(frozen=True)
class Candidate:
    """A learning rate and a limit on the gradient norm. A limit of None means no clipping."""

    name: str
    learning_rate: float
    max_grad_norm: float | None = None

    def __post_init__(self) -> None:
        require_name(tr("candidate name"), self.name)
        if not _is_positive(self.learning_rate):
            raise UserError(
                tr(
                    "{name}: the learning rate must be a finite number above 0, got {value!r}.",
                    name=self.name,
                    value=self.learning_rate,
                )
            )
        if self.max_grad_norm is not None and not _is_positive(self.max_grad_norm):
            raise UserError(
                tr(
                    "{name}: the limit must be a finite number above 0, or none for no clipping, "
                    "got {value!r}.",
                    name=self.name,
                    value=self.max_grad_norm,
                )
            )

    @classmethod
    def parse(cls, text: str) -> "Candidate":
        """Read `NAME:RATE:LIMIT`, where the limit may be `none` or left out."""
        name, _, numbers = text.partition(":")
        rate, _, limit = numbers.partition(":")
        try:
            values = float(rate), None if limit.lower() in ("", "none") else float(limit)
        except ValueError:
            raise UserError(
                tr(
                    "cannot read the candidate {text!r}. "
                    "Write NAME:RATE:LIMIT, such as gentle:5e-4:1.0 or bold:2e-3:none.",
                    text=text,
                )
            ) from None
        return cls(name, *values)


CANDIDATES = (
    Candidate("reference", 1e-4, 1.0),
    Candidate("high_lr_no_clip", 2e-3, None),
    Candidate("high_lr_clipped", 2e-3, 1.0),
)


@dataclass(frozen=True, kw_only=True)
class BenchmarkSettings:
    """The conditions that all candidates of a run share, and the candidates.

    Each update takes the next `batch_size` prompts and starts again when they run out. Without
    `held_out`, the held-out text is the language reference that ships with Python. `endpoint` is
    the address of a mirror to download from, in place of the Hugging Face hub.
    """

    model_id: str = QWEN
    revision: str = "main"
    random_init: bool = False
    local_files_only: bool = False
    endpoint: str | None = None
    device: str = "cuda"
    dtype: str = "float32"
    optimizer: str = "sgd"
    batch_size: int = 2
    seq_len: int = 128
    seed: int = 42
    warmup_steps: int = 1
    repeat_steps: int = 8
    prompts: Sequence[str] = PROMPTS
    held_out: Sequence[str] | None = None
    candidates: Sequence[Candidate] = CANDIDATES

    def __post_init__(self) -> None:
        # A torch.device is as good as its name.
        if error := find_type_error(_SettingTypes, vars(self) | {"device": str(self.device)}):
            raise UserError(tr("a setting has the wrong type. {error}.", error=error))
        self._check_model()
        if not re.fullmatch(r"cpu|cuda(:(0|[1-9][0-9]?))?", str(self.device)):
            raise UserError(
                tr("the device must be cpu, cuda or cuda:N; got {value!r}.", value=self.device)
            )
        require_choice(tr("the dtype"), self.dtype, DTYPE_BYTES)
        require_choice(tr("the optimizer"), self.optimizer, OPTIMIZERS)
        for name, (low, high) in _RANGES.items():
            if not low <= (value := getattr(self, name)) <= high:
                raise UserError(
                    tr(
                        "{name} must be a whole number in {low}..{high}; got {value!r}.",
                        name=name,
                        low=low,
                        high=high,
                        value=value,
                    )
                )
        _require_texts("prompts", self.prompts)
        if self.held_out is not None:
            _require_texts("held_out", self.held_out)
        if not self.candidates:
            raise UserError(tr("give a list of at least one Candidate(name, rate, limit)."))
        names = [candidate.name for candidate in self.candidates]
        if repeated := {name for name in names if names.count(name) > 1}:
            raise UserError(
                tr("two candidates are named {name}. Give each its own name.", name=min(repeated))
            )

    @property
    def on_cuda(self) -> bool:
        return self.device != "cpu"

    @property
    def run_mode(self) -> str:
        return "real_gpu" if self.on_cuda else "real_cpu"

    @property
    def model_name(self) -> str:
        """The model as a result names it."""
        has_qwen_shape = self.random_init and self.model_id != TINY
        return RANDOM_SHAPE.format(model=QWEN) if has_qwen_shape else self.model_id

    @property
    def built_in(self) -> bool:
        """Whether the model is made here, with random weights, rather than loaded."""
        return self.random_init or self.model_id == TINY

    @property
    def folder(self) -> Path | None:
        """The folder that holds the model, if it is not built in or on the hub."""
        path = Path(self.model_id).expanduser()
        return path if not self.built_in and path.is_dir() else None

    @property
    def used_prompts(self) -> list[str]:
        """The prompts that the measured updates reach."""
        return list(self.prompts[: self.batch_size * self.repeat_steps])

    def _check_model(self) -> None:
        if not (self.model_id.strip() and self.revision.strip()):
            raise UserError(tr("model_id and revision cannot be empty."))
        if self.endpoint is not None and not re.fullmatch(r"https?://[^\s/]\S*", self.endpoint):
            raise UserError(
                tr(
                    "the endpoint must be an address that starts with https://; got {value!r}.",
                    value=self.endpoint,
                )
            )
        if self.random_init and self.model_id not in (QWEN, TINY):
            raise UserError(
                tr("random init builds the shape of {model} only. Leave the model out.", model=QWEN)
            )
        if self.built_in or self.folder:
            if self.revision != "main":
                raise UserError(
                    tr("only a model from the hub has revisions. Leave the revision out.")
                )
        elif not re.fullmatch(r"(\w[\w.-]*/)?\w[\w.-]*", self.model_id, re.ASCII):
            raise UserError(
                tr(
                    "{model!r} is neither a folder nor a hub name such as {example}.",
                    model=self.model_id,
                    example=SMALLER_MODEL,
                )
            )


_SettingTypes = TypedDict("_SettingTypes", get_type_hints(BenchmarkSettings))  # type: ignore[misc]


def _require_texts(name: str, texts: Sequence[str]) -> None:
    if isinstance(texts, str) or not texts or not all(text.strip() for text in texts):
        raise UserError(
            tr("{name} must be a list of at least one string, none of them blank.", name=name)
        )
    if any(re.search("[\ud800-\udfff]", text) for text in texts):
        raise UserError(
            tr("{name} must be valid Unicode. Check the terminal's encoding.", name=name)
        )

"""Turning text into the batches that every candidate sees."""

import hashlib
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from .._errors import UserError
from ..core.weighting import count_valid_targets
from ..experiment.corpus import builtin_paragraphs, distinct_paragraphs, split_paragraphs
from ..experiment.tiny import IGNORE_INDEX
from ..locale import Translator
from .settings import BenchmarkSettings

tr = Translator(__file__)

HELD_OUT_ROWS = 4
_MAX_CHARACTERS_PER_TOKEN = 16  # Far above any tokenizer's average.


@dataclass(frozen=True)
class PaddedBatch:
    tensors: dict[str, Tensor]
    valid_targets: int


@dataclass(frozen=True)
class TokenizedInputs:
    """The training batches, to be taken in turn, the held-out rows, and their `workload` keys."""

    training: list[PaddedBatch]
    held_out: list[PaddedBatch]
    description: dict[str, Any]


def make_inputs(
    settings: BenchmarkSettings, encode: Callable[[str], list[int]], vocabulary: int
) -> TokenizedInputs:
    rows = [encode(prompt) for prompt in settings.used_prompts]
    held_out_rows = _held_out_rows(settings, encode)
    if (highest := max(max(row, default=0) for row in rows + held_out_rows)) >= vocabulary:
        raise UserError(
            tr(
                "the tokenizer gives id {highest}, but the model knows {vocabulary} tokens. "
                "Use the tokenizer that belongs to the model.",
                highest=highest,
                vocabulary=vocabulary,
            )
        )
    size = settings.batch_size
    cycle = len(rows) // math.gcd(len(rows), size)  # The batches repeat after this many updates.
    training = [
        _batch([rows[(update * size + row) % len(rows)] for row in range(size)], settings)
        for update in range(min(cycle, settings.repeat_steps))
    ]
    for update, batch in enumerate(training):
        if batch.valid_targets == 0:
            prompt = settings.used_prompts[update * size % len(rows)]
            raise UserError(
                tr(
                    "the batch that starts with {prompt!r} has nothing to predict. "
                    "Give prompts of at least two tokens.",
                    prompt=prompt,
                )
            )
    held_out = [_batch([row], settings) for row in held_out_rows]
    description = {
        "valid_targets": training[0].valid_targets,
        "distinct_batches": len(training),
        "truncated_prompts": sum(len(row) > settings.seq_len for row in rows),
        **describe_held_out(settings),
        "held_out_valid_targets": sum(batch.valid_targets for batch in held_out),
    }
    return TokenizedInputs(training, held_out, description)


def describe_held_out(settings: BenchmarkSettings) -> dict[str, str]:
    """The `workload` keys that identify the held-out text."""
    return {
        "held_out_source": "user" if settings.held_out else "python_language_reference",
        "held_out_sha256": hashlib.sha256(_held_out_text(settings).encode()).hexdigest(),
    }


def _held_out_text(settings: BenchmarkSettings) -> str:
    """Enough text to fill the held-out rows, without any that is among the prompts."""
    # A fixed shuffle, so that the run's seed does not change what is evaluated.
    source = settings.held_out or split_paragraphs(builtin_paragraphs())[1]
    trained_on = set(distinct_paragraphs(settings.used_prompts))
    unseen = [text for text in distinct_paragraphs(source) if text not in trained_on]
    return "\n\n".join(unseen)[: HELD_OUT_ROWS * settings.seq_len * _MAX_CHARACTERS_PER_TOKEN]


def _held_out_rows(
    settings: BenchmarkSettings, encode: Callable[[str], list[int]]
) -> list[list[int]]:
    ids = encode(_held_out_text(settings))[: HELD_OUT_ROWS * settings.seq_len]
    rows = [ids[start : start + settings.seq_len] for start in range(0, len(ids), settings.seq_len)]
    if not (rows := [row for row in rows if len(row) > 1]):
        raise UserError(
            tr("the held-out text is too short, or all of it is trained on. Give more.")
        )
    return rows


def _batch(rows: Sequence[list[int]], settings: BenchmarkSettings) -> PaddedBatch:
    """Pad on the right and mask by position: a real token may have the padding's id."""
    rows = [row[: settings.seq_len] for row in rows]
    ids = torch.tensor([row + [0] * (settings.seq_len - len(row)) for row in rows])
    is_text = torch.arange(settings.seq_len) < torch.tensor([len(row) for row in rows])[:, None]
    labels = ids.where(is_text, IGNORE_INDEX)
    tensors = {"input_ids": ids, "attention_mask": is_text.long(), "labels": labels}
    on_device = {name: tensor.to(settings.device) for name, tensor in tensors.items()}
    return PaddedBatch(on_device, count_valid_targets(labels))

"""Saving a run between two updates, and going on with it as if it had never stopped."""

import hashlib
import io
import os
import pickle
from dataclasses import asdict
from pathlib import Path
from typing import Any, TypedDict

import msgspec
import torch

from ..._errors import UserError
from ..._storage import write_atomically
from ...locale import Translator
from .batches import Rows
from .config import PretrainConfig
from .run import Run

tr = Translator(__file__)

SCHEMA = "update-dynamics-pretraining-checkpoint/v1"

# No random state is saved: the models have no dropout, and the seed gives the data order.
_PARTS = ("model", "optimizer", "scheduler", "scaler")


class _Checkpoint(TypedDict):
    schema_version: str
    config: dict[str, Any]
    rows_sha256: str
    history: list[dict[Any, Any]]
    model: Any
    optimizer: Any
    scheduler: Any
    scaler: Any


def save_checkpoint(run: Run, path: str | os.PathLike[str]) -> None:
    """Write one `torch.save` file. If this is interrupted, an earlier one at `path` survives."""
    state = {
        "schema_version": SCHEMA,
        "config": asdict(run.config),
        "rows_sha256": _fingerprint(run.rows),
        "history": [{key: _plain(value) for key, value in row.items()} for row in run.history],
    }
    buffer = io.BytesIO()
    torch.save(state | {part: getattr(run, part).state_dict() for part in _PARTS}, buffer)
    try:
        write_atomically(Path(path), buffer.getvalue())
    except OSError as error:
        message = tr("{path} cannot be written: {reason}.", path=path, reason=error.strerror)
        raise UserError(message) from None


def load_checkpoint(path: str | os.PathLike[str], rows: Rows, device: str | None = None) -> Run:
    """The saved run, with its own settings. `rows` must be the data that it was training on.

    `device` moves it, as when a run from a GPU is opened on a machine without one.
    """
    state = _read(path)
    if state["rows_sha256"] != _fingerprint(rows):
        raise UserError(
            tr(
                "{path} was trained on other rows. Use the same text, vocab_size and seq_len.",
                path=path,
            )
        )
    run = Run(PretrainConfig(**state["config"] | ({"device": device} if device else {})), rows)
    for part in _PARTS:
        getattr(run, part).load_state_dict(state[part])
    run.history = state["history"]
    return run


def _read(path: str | os.PathLike[str]) -> dict[str, Any]:
    if not Path(path).is_file():
        raise UserError(tr("{path} is not a file. Name one that save_checkpoint wrote.", path=path))
    try:
        state = torch.load(path, map_location="cpu", weights_only=True)
    except (OSError, RuntimeError, EOFError, LookupError, ValueError, pickle.UnpicklingError):
        state = None
    if not isinstance(state, dict) or state.get("schema_version") != SCHEMA:
        raise UserError(
            tr(
                "{path} is no readable {schema} file. Use one that save_checkpoint wrote.",
                path=path,
                schema=SCHEMA,
            )
        )
    try:
        msgspec.convert(state, _Checkpoint)
    except msgspec.ValidationError as error:
        message = tr(
            "{path} is damaged: {error}. Use an earlier checkpoint.", path=path, error=error
        )
        raise UserError(message) from None
    return state


def _fingerprint(rows: Rows) -> str:
    digest = hashlib.sha256()
    for index in range(len(rows)):
        digest.update(repr([part.long().tolist() for part in rows[index]]).encode())
    return digest.hexdigest()


def _plain(value: Any) -> Any:
    """A Python number for a tensor or a numpy one: `weights_only` loading refuses numpy's."""
    return value.item() if hasattr(value, "item") else value

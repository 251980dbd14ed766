"""Writing files so that an interruption leaves the old content or the new, never a part."""

import json
import math
import os
import uuid
from collections.abc import Mapping
from pathlib import Path
from typing import Any


def write_atomically(path: Path, content: str | bytes) -> None:
    """Replace `path` with `content`, creating its folder. Text is stored as UTF-8."""
    path.parent.mkdir(parents=True, exist_ok=True)
    # A file name that the system could not decode reaches us with lone surrogates.
    data = content.encode("utf-8", "replace") if isinstance(content, str) else content
    draft = path.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        with draft.open("xb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def strict_json(value: Any, *, indent: int | None = None) -> str:
    """JSON that every parser accepts: NaN and the infinities become null."""
    return json.dumps(_finite(value), indent=indent, ensure_ascii=False, allow_nan=False)


def write_json(path: Path, value: Any) -> None:
    write_atomically(path, strict_json(value, indent=2) + "\n")


def _finite(value: Any) -> Any:
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, Mapping):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(item) for item in value]
    return value

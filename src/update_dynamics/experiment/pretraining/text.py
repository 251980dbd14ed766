"""Reading a learner's own text: a plain file, or JSON Lines with a "text" in each record."""

import json
import os
import re
import unicodedata
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import charset_normalizer

from ..._errors import UserError
from ..corpus import distinct_paragraphs

MAX_BYTES = 64 << 20

_JSON_SUFFIXES = (".jsonl", ".ndjson", ".json")
_JSON_START = re.compile(r'\s*(\[\s*)?\{\s*"')
_RECORD_START = re.compile(r"[^\s,]")
_BLANK_LINE = re.compile(r"\n\s*\n")
_NOT_TEXT = (b"%PDF", b"PK\x03\x04", b"\x1f\x8b", b"\xd0\xcf\x11\xe0", b"{\\rtf", b"PAR1")
# What Windows saves as "ANSI" in the most used languages. A longer list gives worse guesses.
_CODE_PAGES = ["cp1252", "cp1251", "gb18030", "big5", "cp932", "cp949"]


def read_paragraphs(path: str | os.PathLike[str], *, encoding: str | None = None) -> list[str]:
    """The file's distinct paragraphs, each on one line.

    Blank lines part paragraphs. In a plain file that has none, each line is a paragraph.
    """
    path = Path(path).expanduser()
    # A byte-order mark also turns up in the middle of files that were joined.
    text = re.sub(r"\r\r?\n|\r", "\n", _read(path, encoding)).replace("\ufeff", "")
    if path.suffix.lower() in _JSON_SUFFIXES or _JSON_START.match(text):
        text = "\n\n".join(_record_texts(text, path))
    elif not _BLANK_LINE.search(text.strip()):
        text = text.replace("\n", "\n\n")
    # A JSON escape can spell half of an emoji, which a tokenizer refuses.
    text = unicodedata.normalize("NFC", text.encode(errors="replace").decode()).replace("\0", " ")
    if not (paragraphs := distinct_paragraphs(_BLANK_LINE.split(text))):
        raise UserError(f"{path} holds no text. Choose a file with some paragraphs in it.")
    return paragraphs


def _read(path: Path, encoding: str | None) -> str:
    try:
        if not path.is_file():
            raise UserError(f"{path.absolute()} is not a file. Name one .txt or .jsonl file.")
        if path.stat().st_size > MAX_BYTES:
            raise UserError(f"{path} is over the limit of {MAX_BYTES >> 20} MiB. Use a part of it.")
        data = path.read_bytes()
    except OSError as error:
        raise UserError(f"{path} cannot be read: {error.strerror}.") from None
    if data.startswith(_NOT_TEXT) or _is_binary(text := _decode(data, encoding, path)):
        raise UserError(f"{path} is not plain text. Unpack it, or save it as a UTF-8 .txt file.")
    return text


def _is_binary(text: str) -> bool:
    return text.count("\0") > len(text) / 20  # Exports leave a stray NUL in real text.


def _decode(data: bytes, encoding: str | None, path: Path) -> str:
    try:
        return data.decode(encoding or json.detect_encoding(data))
    except (UnicodeError, LookupError) as error:
        guess = charset_normalizer.from_bytes(data, cp_isolation=_CODE_PAGES).best()
        if encoding or guess is None:
            raise UserError(
                f"{path} cannot be read as text ({error}). Save it as UTF-8, or give its encoding."
            ) from None
    warnings.warn(
        f"{path} is not UTF-8, and was read as {guess.encoding}. If letters look wrong, "
        "save it as UTF-8 or give its encoding.",
        stacklevel=4,
    )
    return str(guess)


def _record_texts(text: str, path: Path) -> Iterator[str]:
    """Records may also be spread over several lines, or gathered in one JSON list."""
    decoder, end = json.JSONDecoder(strict=False), 0
    while start := _RECORD_START.search(text, end):
        try:
            value, end = decoder.raw_decode(text, start.start())
            yield from map(_text_of, value if isinstance(value, list) else [value])
        except (ValueError, RecursionError) as error:
            line = text.count("\n", 0, start.start()) + 1
            raise UserError(
                f"{path}, the record that starts on line {line}: {error}. "
                'Each line must look like {"text": "..."}.'
            ) from None


def _text_of(record: Any) -> str:
    if not isinstance(record, dict):
        raise ValueError("it is not a JSON object")
    fields = {key.strip().lower(): value for key, value in record.items()} | record
    if "text" not in fields:
        raise ValueError(f'it has no "text", only {list(record)[:5]}')
    if not isinstance(fields["text"], str | None):
        raise ValueError('its "text" is not a string')
    return fields["text"] or ""

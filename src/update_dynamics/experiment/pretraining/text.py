"""Reading a learner's own text: a plain file, or JSON Lines with a "text" in each record."""

import json
import os
import re
import unicodedata
import warnings
from itertools import chain
from pathlib import Path
from typing import Any

from ..._errors import UserError
from ..._text import decode, decode_part
from ...locale import Translator
from ..corpus import distinct_paragraphs

tr = Translator(__file__)

MAX_BYTES = 64 << 20

_JSON_SUFFIXES = (".jsonl", ".ndjson", ".json")
_JSON_START = re.compile(r'\s*(\[\s*)?\{\s*"')
# A JSON string holds no line break and no bare quote, so this can only lie between two records.
_BETWEEN_RECORDS = re.compile(r'(?<=[}\]])(?=[ \t]*\n\s*[{\[]|[ \t]*\{"\w)')
_CUT_RECORD = re.compile(r'[^\n]*\}\n\{[^\n]*"text"\s*:')  # As `split -b` leaves its later parts.
_BLANK_LINE = re.compile(r"\n\s*\n")
_STRAY_BLANK_LINES = 18  # With more, there are enough paragraphs to train on.
_NOT_TEXT = (b"%PDF", b"PK\x03\x04", b"\x1f\x8b", b"\xd0\xcf\x11\xe0", b"{\\rtf", b"PAR1")


def read_paragraphs(path: str | os.PathLike[str], *, encoding: str | None = None) -> list[str]:
    """The file's distinct paragraphs, each on one line.

    Blank lines separate paragraphs. In a plain file with next to none, each line is a paragraph.
    Without `encoding`, a file that is not Unicode is read with a guessed one and a warning.
    A file that was cut to size loses the character, or the record, that the cut went through.
    """
    path = Path(path).expanduser()
    text = _plain_lines(_read(path, encoding))
    if _looks_like_json(text, path):
        text = "\n\n".join(_record_texts(text, path))
    elif _has_a_paragraph_a_line(text.strip()):
        text = text.replace("\n", "\n\n")
    text = unicodedata.normalize("NFC", text).replace("\0", " ")
    if not (paragraphs := distinct_paragraphs(_BLANK_LINE.split(text))):
        raise UserError(
            tr("{path} holds no text. Choose a file with some paragraphs in it.", path=path)
        )
    return paragraphs


def read_texts(path: Path) -> list[str]:
    """The benchmark's examples: each record's text, or else each line. No encoding is guessed."""
    data = _read_bytes(path)
    encoding = json.detect_encoding(data)
    if not _fits(data, encoding):
        raise UserError(tr("{path} is not UTF-8 or UTF-16 text. Save it as UTF-8.", path=path))
    text = decode_part(data, encoding)
    examples = text.splitlines()
    if _looks_like_json(text := _plain_lines(text), path):
        try:
            examples = _record_texts(text, path)
        except UserError as error:  # Not refused: lines of any other JSON are valid examples.
            message = tr("{fault} Each line is used as it stands instead.", fault=error)
            warnings.warn(message, stacklevel=2)
    if not (examples := [example.strip() for example in examples if example.strip()]):
        raise UserError(tr("{path} holds no text. Write one example a line.", path=path))
    return examples


def _looks_like_json(text: str, path: Path) -> bool:
    starts_so = _JSON_START.match(text) or _CUT_RECORD.match(text)
    return path.suffix.lower() in _JSON_SUFFIXES or bool(starts_so)


def _has_a_paragraph_a_line(text: str) -> bool:
    """A few stray blank lines among thousands, as in a corpus of reviews, separate nothing."""
    blanks = len(_BLANK_LINE.split(text, maxsplit=_STRAY_BLANK_LINES + 1)) - 1
    return blanks <= _STRAY_BLANK_LINES and text.count("\n") > 100 * blanks


def _plain_lines(text: str) -> str:
    # A byte-order mark also turns up in the middle of files that were joined.
    return re.sub(r"\r\r?\n|\r", "\n", text).replace("\ufeff", "")


def _read_bytes(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise UserError(
            tr("{path} cannot be read: {reason}.", path=path, reason=error.strerror)
        ) from None
    if len(data) > MAX_BYTES:
        limit = MAX_BYTES >> 20
        raise UserError(
            tr("{path} is over the limit of {limit} MiB. Use a part of it.", path=path, limit=limit)
        )
    return data


def _read(path: Path, encoding: str | None) -> str:
    if not os.path.isfile(path):  # noqa: PTH113 (Path.is_file raises in a locked folder)
        raise UserError(
            tr("{path} is not a file. Name one .txt or .jsonl file.", path=path.absolute())
        )
    data = _read_bytes(path)
    if data.startswith(_NOT_TEXT) or _is_binary(text := _decode(data, encoding, path)):
        raise UserError(
            tr("{path} is not plain text. Unpack it, or save it as a UTF-8 .txt file.", path=path)
        )
    return text


def _is_binary(text: str) -> bool:
    return text.count("\0") > len(text) / 20  # Exports leave a stray NUL in real text.


def _decode(data: bytes, encoding: str | None, path: Path) -> str:
    # The guess comes last: one cut character makes it rule out the right encoding.
    likely = (name for name in (json.detect_encoding(data), "gb18030") if _fits(data, name))
    used = encoding or next(likely, None) or decode(data)[1]
    try:
        # Strictly, so that no damaged byte becomes a replacement character unnoticed.
        text = decode_part(data, used)
    except (UnicodeError, LookupError) as error:
        message = tr(
            "{path} cannot be read as text ({error}). Save it as UTF-8, or give its encoding.",
            path=path,
            error=error,
        )
        raise UserError(message) from None
    if not encoding and not used.startswith("utf") and not _is_binary(text):
        message = tr(
            "{path} is not valid UTF-8, so its encoding was guessed. Read as {encoding}, it holds "
            "{excerpt!r}. If that is wrong, save it as UTF-8 or give its encoding.",
            path=path,
            encoding=used,
            excerpt=_first_non_ascii(text),
        )
        warnings.warn(message, stacklevel=4)
    return text


def _fits(data: bytes, encoding: str) -> bool:
    try:
        # If only ASCII is left, what looks cut may be a letter of a code page, as in "café".
        if decode_part(data, encoding).isascii() and encoding in ("utf-8", "gb18030"):
            data.decode(encoding)
    except UnicodeError:
        return False
    return True


def _first_non_ascii(text: str) -> str:
    """A short excerpt from where a wrong encoding would first show."""
    start = next((index for index, letter in enumerate(text) if not letter.isascii()), 0)
    return text[max(0, start - 10) : start + 20]


def _record_texts(text: str, path: Path) -> list[str]:
    """The text of each record in JSON Lines, or in one JSON list."""
    as_list = "[" + ",".join(_whole_records(text, path)).rstrip().removesuffix(",") + "]"
    try:
        # Python's own json, because it also writes NaN and halves of emoji, which msgspec refuses.
        values = json.loads(as_list, strict=False)
    except json.JSONDecodeError as error:
        reason = error.msg.removesuffix(" at").removesuffix(" starting")
        fault = tr("{path}, line {line}: {reason}.", path=path, line=error.lineno, reason=reason)
        raise _bad_record(fault) from None
    except (ValueError, RecursionError) as error:
        fault = tr("{path} cannot be read as JSON: {error}.", path=path, error=error)
        raise _bad_record(fault) from None
    records = chain.from_iterable(v if isinstance(v, list) else [v] for v in values)
    texts = []
    for number, record in enumerate(records, 1):
        try:
            texts.append(_text_of(record))
        except ValueError as error:
            fault = tr("{path}, record {number}: {error}.", path=path, number=number, error=error)
            raise _bad_record(fault) from None
    return texts


def _bad_record(fault: str) -> UserError:
    example = '{"text": "..."}'
    return UserError(
        tr("{fault} Each record must look like {example}.", fault=fault, example=example)
    )


def _whole_records(text: str, path: Path) -> list[str]:
    """The source of each record. A file that was cut to size starts or ends inside one."""
    records = _BETWEEN_RECORDS.split(text)
    if len(records) > 1 and "\n" not in records[0] and not _JSON_START.match(records[0]):
        message = tr("{path} starts inside a record, which is left out.", path=path)
        warnings.warn(message, stacklevel=4)
        del records[0]
    if len(records) > 1 and not text.endswith("\n") and _is_unfinished(records[-1]):
        message = tr("{path} ends inside a record, which is left out.", path=path)
        warnings.warn(message, stacklevel=4)
        records.pop()
    return records


def _is_unfinished(record: str) -> bool:
    try:
        json.JSONDecoder(strict=False).raw_decode(record.lstrip())
    except (ValueError, RecursionError):
        return True
    return False


def _text_of(record: Any) -> str:
    if not isinstance(record, dict):
        raise ValueError(tr("it is not a JSON object"))
    fields = {key.strip().lower(): value for key, value in record.items()} | record
    if "text" not in fields:
        raise ValueError(tr('it has no "text", only {keys}', keys=list(record)[:5]))
    if not isinstance(fields["text"], str | None):
        raise ValueError(tr('its "text" is not a string'))
    # A JSON escape can spell half of an emoji, which a tokenizer refuses.
    return (fields["text"] or "").encode(errors="replace").decode()

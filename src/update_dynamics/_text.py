"""Turning the bytes of a user's file into text."""

import json

_CONTINUATION_BYTES = bytes(range(0x80, 0xC0))
# What Python's UTF-8, UTF-16 and East Asian codecs say when the bytes end inside a character.
_CUT_SHORT = ("unexpected end of data", "truncated data", "incomplete multibyte sequence")


def decode(data: bytes) -> tuple[str, str]:
    """The text and its encoding: UTF-8, UTF-16, GBK as Chinese Windows saves it, or a guess."""
    from bs4 import UnicodeDammit  # Here, because `bench` runs without it.

    decoded = UnicodeDammit(data, user_encodings=[json.detect_encoding(data), "gb18030"])
    return decoded.unicode_markup or "", decoded.original_encoding or "utf-8"


def without_cut_characters(data: bytes, encoding: str) -> bytes | None:
    """`data` without the part of a character that `head -c` or `split` leaves at either end.

    None if the rest is not in that encoding. Only in UTF-8 can a cut at the start be seen.
    """
    whole = data[:3].lstrip(_CONTINUATION_BYTES) + data[3:] if encoding == "utf-8" else data
    try:
        whole.decode(encoding)
    except UnicodeDecodeError as error:
        if error.reason not in _CUT_SHORT:
            return None
        whole = whole[: error.start - len(error.object)]
    return whole

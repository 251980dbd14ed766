"""Turning the bytes of a user's file into text."""

import codecs
import json

_CONTINUATION_BYTES = bytes(range(0x80, 0xC0))
_CUT = "update_dynamics.cut"


def decode(data: bytes) -> tuple[str, str]:
    """The text and its encoding: UTF-8, UTF-16, GBK as Chinese Windows saves it, or a guess."""
    from bs4 import UnicodeDammit  # Here, because `bench` runs without it.

    decoded = UnicodeDammit(data, user_encodings=[json.detect_encoding(data), "gb18030"])
    return decoded.unicode_markup or "", decoded.original_encoding or "utf-8"


def decode_part(data: bytes, encoding: str) -> str:
    """Decode strictly, but leave out a character that `head -c` or `split` cut at either end."""
    # Not an incremental decoder, which refuses "utf-16" without a byte-order mark.
    return data.decode(encoding, _CUT)


def _leave_out_a_cut(error: UnicodeError) -> tuple[str, int]:
    if isinstance(error, UnicodeDecodeError):
        before, after = error.object[: error.end], error.object[error.end :]
        # Only UTF-8 shows a cut at the start, or one before the line break that an editor adds.
        is_start = len(before) <= 3 and not before.strip(_CONTINUATION_BYTES)
        if not after or (error.encoding == "utf-8" and (is_start or after.isspace())):
            return "", error.end
    raise error


codecs.register_error(_CUT, _leave_out_a_cut)

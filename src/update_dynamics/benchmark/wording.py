"""Showing English that is already written, as in a stored result, in the current language."""

import re
from collections.abc import Iterable

from ..locale import Translator, translatable

tr = Translator(__file__)

# A result holds these in English, so that it is the same file whichever edition wrote it.
RANDOM_SHAPE = translatable("{model} shape, random weights")
BYTE_TOKENIZER = translatable("built-in bytes")
NON_FINITE_UPDATE = translatable("{tensor} was not finite in update {number}")
NON_FINITE_HELD_OUT = translatable("the held-out loss after the last update was not finite")
_TORCH_OVERFLOW = translatable("value cannot be converted to type {dtype} without overflow")
_STORED = (RANDOM_SHAPE, BYTE_TOKENIZER, NON_FINITE_UPDATE, NON_FINITE_HELD_OUT, _TORCH_OVERFLOW)


def translate_written(text: str, templates: Iterable[str] = _STORED) -> str:
    """`text` in the current language if it fills in one of `templates`, and as it is if not."""
    for template in templates:
        pattern = re.sub(r"\\\{(\w+)\\\}", r"(?P<\1>.+?)", re.escape(template))
        if match := re.fullmatch(pattern, text, re.DOTALL):
            return tr(template, **match.groupdict())
    return text

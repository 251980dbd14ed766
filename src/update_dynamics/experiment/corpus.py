"""Real English that needs no download: the language reference that ships with Python."""

import random
import re
from collections.abc import Iterable, Sequence
from functools import cache


@cache
def builtin_paragraphs() -> tuple[str, ...]:
    """Each distinct paragraph of at least 80 characters. They vary with the Python version."""
    from pydoc_data.topics import topics

    blocks = (block for _, text in sorted(topics.items()) for block in re.split(r"\n\s*\n", text))
    # Rules under headings and table borders are not language.
    prose = (block for block in blocks if not re.search(r"[-=*~]{8}", block))
    return tuple(paragraph for paragraph in distinct_paragraphs(prose) if len(paragraph) >= 80)


def distinct_paragraphs(paragraphs: Iterable[str]) -> list[str]:
    """Fold white space, then drop empty and repeated paragraphs, which would leak over a split."""
    folded = (" ".join(paragraph.split()) for paragraph in paragraphs)
    return list(dict.fromkeys(filter(None, folded)))


def split_paragraphs(
    paragraphs: Sequence[str], *, held_out: float = 0.1, seed: int = 0
) -> tuple[list[str], list[str]]:
    """Shuffle distinct paragraphs into a training part and a held-out part."""
    shuffled = list(paragraphs)
    random.Random(seed).shuffle(shuffled)
    count = max(1, round(len(shuffled) * held_out))
    return shuffled[count:], shuffled[:count]

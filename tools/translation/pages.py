"""Telling when a translated page of the manual has fallen behind its English."""

import hashlib
import re
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
_STAMP = re.compile(r"<!-- translates (\S+) (\w*) -->")


def stale_pages() -> Iterator[str]:
    for page in [*ROOT.glob("README.*.md"), *sorted(ROOT.glob("docs/*/*.md"))]:
        for original, stamp in _STAMP.findall(page.read_text(encoding="utf-8")):
            english = (ROOT / original).read_text(encoding="utf-8")
            if stamp != (digest := hashlib.sha256(english.encode()).hexdigest()[:8]):
                name = page.relative_to(ROOT).as_posix()
                yield f"{name}: {original} has changed. Revise it, then stamp it {digest}."

"""The sentences that all lessons share. They live in messages.toml, apart from the logic."""

import tomllib
from pathlib import Path

from ..locale import Translator

_MESSAGES = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))

SLIPS: dict[str, str] = _MESSAGES["slips"]

tr = Translator(__file__)


def say(key: str, **values: object) -> str:
    """The sentence in the current language."""
    return tr(english(key)).format(**values)


def run_on(first: str, second: str) -> str:
    """Two sentences in a row, either of which may be empty. Chinese puts no space between them."""
    return say("two_sentences", first=first, second=second).strip()


def english(key: str) -> str:
    return str(_MESSAGES[key])

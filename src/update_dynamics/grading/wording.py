"""Sentences that can be worded again, in the language of whoever reads them.

One warning goes on a learner's page and into the class report, perhaps those of a later run. So
it is made with `translatable`, stored with its template, and passed through `tr` where it is shown.
"""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

from ..locale import ENGLISH, Translator, using_language

_translate = Translator(__file__)

Value = str | int | float
Values = dict[str, Value] | list[Value]


class Message(str):
    """Text that remembers how it was made. A list of `values` is joined by the template."""

    template: str
    values: Values


def translatable(template: str, /, **values: Value) -> Message:
    """The sentence in English, whatever the current language. A value may be a `Message` too."""
    return template if isinstance(template, Message) else _in_english(template, values)


def joined(separator: str, parts: Iterable[str]) -> Message:
    return _in_english(separator, list[Value](parts))


def listed(names: Iterable[str]) -> Message:
    return joined(translatable(", "), names)


def tr(text: str, /, **values: Any) -> str:
    """`text` in the current language. Of the values, only a `Message` is translated."""
    if isinstance(text, Message):
        return _message(_worded(text.template, text.values), text.template, text.values)
    return _worded(text, values)


def about(subject: object, text: str) -> str:
    """`text` in the current language, after what it is about and a colon."""
    return tr("{subject}: {text}", subject=subject, text=tr(text))


def wording_of(texts: Iterable[str | None]) -> dict[str, Any]:
    """What has to be stored beside `texts`. The catalogue finds a fixed sentence by itself."""
    return {
        text: _to_json(text)
        for text in texts
        if isinstance(text, Message) and text != text.template
    }


def with_wording(text: str, wording: Mapping[str, Any]) -> str:
    """A stored text as it was made. Without a sound template it stays as it is."""
    with suppress(LookupError, TypeError, ValueError, AttributeError):
        made = _from_json(wording[text])
        return _message(text, made.template, made.values)
    return text


def _in_english(template: str, values: Values) -> Message:
    with using_language(ENGLISH):
        return _message(_worded(template, values), template, values)


def _message(text: str, template: str, values: Values) -> Message:
    message = Message(text)
    message.template, message.values = str(template), values
    return message


def _worded(template: str, values: Values) -> str:
    def worded(value: Any) -> Any:
        return tr(value) if isinstance(value, Message) else value

    if isinstance(values, list):
        return _translate(template).join(map(worded, values))
    return _translate(template, **{name: worded(value) for name, value in values.items()})


def _to_json(value: Any) -> Any:
    if not isinstance(value, Message):
        return value
    return {"template": value.template, "values": _mapped(_to_json, value.values)}


def _from_json(stored: Any) -> Any:
    if not isinstance(stored, dict):
        return stored
    return _in_english(stored["template"], _mapped(_from_json, stored["values"]))


def _mapped(function: Any, values: Values) -> Values:
    if isinstance(values, list):
        return [function(value) for value in values]
    return {name: function(value) for name, value in values.items()}

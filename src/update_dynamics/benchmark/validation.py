"""Checking types with huggingface_hub's validator, which comes with transformers."""

from collections.abc import Mapping
from textwrap import shorten
from typing import Any

from ..locale import translatable
from .wording import translate_written

# The validator's usual complaints. Any other is shown in its own words.
_COMPLAINTS = (
    translatable("Field '{field}' expected {wanted}, got {got} (value: {value})"),
    translatable("Field '{field}' expected a {wanted}, got {got}"),
    translatable("Field '{field}' with value {value} doesn't match any type in {wanted}"),
    translatable("Field '{field}' is required but missing"),
    translatable("Invalid item at index {index} in sequence '{field}'"),
    translatable("Invalid item at index {index} in list '{field}'"),
)


def find_type_error(schema: Any, values: Mapping[str, Any]) -> str | None:
    """The first way in which `values` breaks the TypedDict `schema`. Other keys are allowed."""
    # Imported late, because it loads an HTTP client and every command imports this module.
    from huggingface_hub.dataclasses import validate_typed_dict
    from huggingface_hub.errors import StrictDataclassError

    known = {key: value for key, value in values.items() if key in schema.__annotations__}
    try:
        validate_typed_dict(schema, known)
    except StrictDataclassError as error:
        # For a union, the message goes on to repeat itself for each member.
        complaint = shorten(str(error.__cause__).partition(". Errors:")[0], 160)
        return translate_written(complaint.removesuffix("."), _COMPLAINTS)
    return None

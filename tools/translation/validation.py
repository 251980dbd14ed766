"""What a translation must keep of its English."""

import ast
import json
import re
from collections.abc import Iterator
from string import Formatter

from babel.messages import Message
from markdown_it import MarkdownIt

_CHINESE = re.compile(r"[\u3000-\u9fff\uff00-\uffef]")
_CODE = re.compile(r"```.*?```|`[^`]+`", re.DOTALL)
_FORMULA = re.compile(r"\$\$.*?\$\$|\$[^$]+\$", re.DOTALL)
_LINK = re.compile(r"\]\(([^)\s]+)\)")


def problems(message: Message, kinds: set[str]) -> Iterator[str]:
    source, text = str(message.id), str(message.string)
    if message.fuzzy:
        yield "the English has changed: revise the translation, and remove its fuzzy flag"
    elif not text:
        yield "it has no translation"
    else:
        yield from _lost_parts(source, text)
        yield from _broken_syntax(source, text, kinds)


def _lost_parts(source: str, text: str) -> Iterator[str]:
    for name, parts in (("code", _code), ("formula", _formulas), ("link", _LINK.findall)):
        for part in sorted(set(parts(source)) - set(parts(text))):
            yield f"it lacks the {name} {part}"


def _broken_syntax(source: str, text: str, kinds: set[str]) -> Iterator[str]:
    if kinds & {"message", "figure label"} and _fields(source) not in (None, _fields(text)):
        yield "its placeholders differ"
    if "f-string" in kinds and _expressions(source) != _expressions(text):
        yield "its placeholders differ"
    if kinds & {"contract", "docstring"} and ('"""' in text or text.endswith('"')):
        yield "a quote would end the docstring"
    if kinds & {"message", "figure label", "data"} and any(
        "$" in line and _CHINESE.search(line) for line in text.splitlines()
    ):
        yield "matplotlib draws no Chinese on a line that has a $formula$"
    if "prose" in kinds and _structure(source) != _structure(text):
        yield "its headings, lists, tables or bold text differ (after `。**` comes a space)"


def _code(text: str) -> list[str]:
    """Without a block's comments, which are translated."""
    return [" ".join(re.sub(r"# .*(?=\n)", "", part).split()) for part in _CODE.findall(text)]


def _formulas(text: str) -> list[str]:
    found = _FORMULA.findall(_CODE.sub("", text))
    return [re.sub(r"\\text\{[^}]*\}|\s", "", formula) for formula in found]


def _fields(text: str) -> set[tuple[str | None, ...]] | None:
    try:
        return {field[1:] for field in Formatter().parse(text) if field[1] is not None}
    except ValueError:
        return None


def _expressions(text: str) -> list[str] | None:
    try:
        tree = ast.parse("f" + json.dumps(text, ensure_ascii=False))
    except SyntaxError:
        return None
    return sorted(ast.dump(node) for node in ast.walk(tree) if isinstance(node, ast.FormattedValue))


def _structure(markdown: str) -> tuple[list[str], bool]:
    html = MarkdownIt().enable("table").render(_FORMULA.sub("x", _CODE.sub("x", markdown)))
    return re.findall(r"<(h\d|li|tr|th|td|blockquote)\b", html), "**" in html

"""Printing the benchmark's plain-text tables so that their columns line up in any edition."""

import re
from html import escape

from IPython.core.getipython import get_ipython
from IPython.display import display

from update_dynamics.locale import ENGLISH, current_language

_WIDE = re.compile(r"[\u3000-\u9fff\uff01-\uff60]+")
# A table gives a Chinese character two columns, but a browser draws it only 1em wide.
_TWO_COLUMNS_EACH = r'<span style="letter-spacing:calc(2ch - 1em)">\g<0></span>'


def print_aligned(text: str) -> None:
    if current_language() == ENGLISH or get_ipython() is None:
        print(text, flush=True)
        return
    body = _WIDE.sub(_TWO_COLUMNS_EACH, escape(text))
    html = f'<pre style="margin:0;white-space:pre-wrap;text-spacing-trim:space-all">{body}</pre>'
    display({"text/plain": text, "text/html": html}, raw=True)

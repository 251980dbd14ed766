"""The variables that a worked lesson ends with, so that tests read the notebook's own numbers."""

import runpy
from types import SimpleNamespace

import pytest


def run_cells(lesson):
    """Run the lesson in this process, without the demos that only draw."""
    with pytest.MonkeyPatch.context() as patch:
        demos = lesson.module("demos")
        for name in [name for name in vars(demos) if name.startswith(("plot_", "draw_"))]:
            patch.setattr(demos, name, lambda *_: None)
        return SimpleNamespace(**runpy.run_path(str(lesson.folder / "lesson.py")))

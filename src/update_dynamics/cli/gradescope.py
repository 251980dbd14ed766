from pathlib import Path
from typing import Annotated

import typer

from ..grading.limits import Limits
from ._grading_options import LessonsDir, Memory, Seed, Timeout


def gradescope(
    lesson: Annotated[str, typer.Argument(help="The lesson, such as 06.")],
    out: Annotated[Path, typer.Option(help="The zip to write.")],
    timeout: Timeout = Limits.seconds,
    memory: Memory = Limits.megabytes,
    seed: Seed = 0,
    lessons_dir: LessonsDir = None,
) -> None:
    """Build a Gradescope autograder for one lesson."""
    from ..course.catalog import load_course
    from ..grading.gradescope import write_bundle

    write_bundle(load_course(lessons_dir).lesson(lesson), out, Limits(timeout, memory), seed)
    typer.echo(f"Wrote {out}. Upload it as the assignment's autograder. It holds the solutions.")

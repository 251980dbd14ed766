"""Models, text and the learning-rate/clip benchmark."""

from .comparison import compare_conditions
from .results import load_result

__all__ = ["compare_conditions", "load_result"]

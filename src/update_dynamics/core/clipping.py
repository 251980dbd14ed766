"""Clipping by global norm (Pascanu, Mikolov and Bengio, 2013, arXiv:1211.5063)."""

from decimal import Decimal

from .norms import EXACT, Tensors, require_non_negative, unbounded_norm


def global_clip_scale(gradient: Tensors, max_norm: float) -> float:
    """Return c = min(1, max_norm / ‖g‖₂), the factor that brings a gradient within a limit.

    The norm is taken over every element of one tensor or of an iterable of them. A zero gradient,
    or a norm at or under the limit, gives exactly 1.0. The gradient is left as it is.

    Raises ValueError for a negative or non-finite limit, or a NaN or inf in the gradient.
    """
    limit = require_non_negative("max_norm", max_norm)
    norm = unbounded_norm(gradient)
    if not norm.is_finite():
        raise ValueError("the gradient holds a NaN or inf: skip this update instead of clipping it")
    if float(norm) <= limit:
        return 1.0
    return float(EXACT.divide(Decimal(limit), norm))

# %% [markdown]
r"""
# Label smoothing

A one-hot target is never met, so it keeps pushing the logits apart. **Label smoothing** takes a share $s$ of the
probability and spreads it evenly over all $K$ classes, which gives the gradient a place to stop.
"""

# %% tags=["setup"]
import torch


# %% tags=["exercise"] points=2
def smoothed_target(label: int, classes: int, smoothing: float) -> torch.Tensor:
    """Return the target's `classes` probabilities as a float32 vector.

    Every class gets smoothing / classes, and the class `label` also gets the rest.

    Example: smoothed_target(0, 4, 0.2) gives [0.85, 0.05, 0.05, 0.05].
    """
    target = torch.full((classes,), smoothing / classes)
    target[label] += 1 - smoothing
    return target


# %% [markdown]
r"""
The gradient of the cross-entropy with respect to the logits is the predicted probabilities minus the target.
"""


# %% tags=["exercise"] points=0.5
def logit_gradient(logits: torch.Tensor, target: torch.Tensor) -> torch.Tensor:
    """Return the gradient of the cross-entropy for one vector of logits."""
    return logits.softmax(dim=0) - target


# %% [markdown]
r"""
Once both are written, compare the two gradients for a model that is already sure of its answer.
"""

# %%
confident = torch.tensor([8.0, 0.0, 0.0, 0.0])
for smoothing in (0.0, 0.2):
    print(smoothing, logit_gradient(confident, smoothed_target(0, 4, smoothing)))

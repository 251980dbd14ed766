"""A language model of 40 weights, for the checks of the step and of the loop."""

import math

import torch
from torch import nn

WIDTH, VOCABULARY = 4, 5


def small_model():
    model = nn.Sequential(nn.Embedding(VOCABULARY, 4), nn.Linear(4, VOCABULARY, bias=False))
    for parameter in model.parameters():
        nn.init.normal_(parameter)
    return model


def micro_batches(counts):
    """One row for each count, with that many valid targets."""
    return [
        (*torch.randint(VOCABULARY, (2, 1, WIDTH)), (torch.arange(WIDTH)[None] < count).long())
        for count in counts
    ]


class Loss:
    """A `loss_fn` that notes the dtype it ran in, and overflows for that many valid targets."""

    def __init__(self, overflows_at=None, stays_finite=False):
        self.dtypes, self.overflows_at, self.stays_finite = set(), overflows_at, stays_finite

    def __call__(self, model, inputs, targets, mask):
        logits = model(inputs)
        self.dtypes.add(logits.dtype)
        counted = mask.bool()
        loss = nn.functional.cross_entropy(logits[counted].float(), targets[counted])
        if counted.sum() != self.overflows_at:
            return loss
        if self.stays_finite and logits.requires_grad:
            logits.register_hook(lambda gradient: gradient * math.inf)
        return loss if self.stays_finite else loss * math.inf


def weights(model):
    return nn.utils.parameters_to_vector(model.parameters()).detach()

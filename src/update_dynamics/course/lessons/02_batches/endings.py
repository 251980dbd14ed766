"""The real training that shows whether a language model learns where a text ends."""

import torch
from torch import Tensor, nn

from update_dynamics.experiment.tiny import EOS_ID, PAD_ID, tiny_model

LONGEST_REPLY = 40
_STEPS = 60


def train_to_recite(batch: dict[str, Tensor]) -> tuple[nn.Module, list[float], list[float]]:
    """The trained model, and for each step its loss and its mean chance of EOS at a text's end."""
    model = tiny_model()
    optimizer = torch.optim.AdamW(model.parameters(), lr=5e-3)
    before_eos = batch["attention_mask"].sum(dim=1) - 2
    losses, chances = [], []
    for _ in range(_STEPS):
        output = model(**batch)
        output.loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        at_the_end = output.logits[torch.arange(len(before_eos)), before_eos]
        losses.append(output.loss.item())
        chances.append(at_the_end.softmax(dim=-1)[:, EOS_ID].mean().item())
    return model, losses, chances


@torch.no_grad()
def continue_text(model: nn.Module, tokens: list[int]) -> tuple[str, bool]:
    """Add the likeliest token again and again. Give the text, and whether the model ended it."""
    while len(tokens) < LONGEST_REPLY and tokens[-1] != EOS_ID:
        tokens = [*tokens, model(torch.tensor([tokens])).logits[0, -1].argmax().item()]
    text = bytes(token for token in tokens if token < PAD_ID).decode(errors="replace")
    return text, tokens[-1] == EOS_ID

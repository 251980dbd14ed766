"""From paragraphs to a tokenizer, and to training and held-out documents of token ids."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import chain

import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers
from torch import Tensor

from ..._errors import UserError
from ..corpus import distinct_paragraphs, split_paragraphs

PAD_ID, BOS_ID, EOS_ID = range(3)
FEWEST_PARAGRAPHS = 20

_SPECIAL_TOKENS = ["<pad>", "<s>", "</s>"]
_HELD_OUT_CHARACTERS = 40_000  # So that a long text does not make every evaluation slow.


@dataclass(frozen=True, repr=False)
class Corpus:
    """A document is one paragraph's token ids, without BOS or EOS."""

    tokenizer: Tokenizer
    training: list[list[int]]
    held_out: list[list[int]]


def prepare_corpus(paragraphs: Iterable[str], vocab_size: int) -> Corpus:
    """Drop repeats, split, and train a tokenizer that has not seen the held-out part.

    A short text runs out of pairs to merge, and gives fewer than `vocab_size` tokens.
    """
    distinct = distinct_paragraphs(paragraphs)
    if len(distinct) < FEWEST_PARAGRAPHS:
        raise UserError(
            f"the text has {len(distinct)} distinct paragraphs, and at least {FEWEST_PARAGRAPHS} "
            "are needed to hold some out. Add text, or put blank lines between its paragraphs."
        )
    share = min(0.1, _HELD_OUT_CHARACTERS / sum(map(len, distinct)))
    parts = split_paragraphs(distinct, held_out=share)
    tokenizer = _train_tokenizer(parts[0], vocab_size)
    training, held_out = ([tokenizer.encode(text).ids for text in part] for part in parts)
    return Corpus(tokenizer, training, held_out)


def all_targets(documents: Iterable[list[int]]) -> Tensor:
    """What a model is asked to predict: every token, and each document's EOS."""
    return torch.tensor(list(chain.from_iterable([*document, EOS_ID] for document in documents)))


def _train_tokenizer(paragraphs: list[str], vocab_size: int) -> Tokenizer:
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=vocab_size,
        special_tokens=_SPECIAL_TOKENS,
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    tokenizer.train_from_iterator(paragraphs, trainer)
    tokenizer.encode_special_tokens = True  # A "</s>" in the text is text, not the end of it.
    return tokenizer

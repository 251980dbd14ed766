"""The merges of a byte-pair encoding, exactly as the `BpeTrainer` of tokenizers learns them.

That trainer keeps several records for each byte of each distinct word. Chinese has no spaces, so
its "words" are clauses that seldom repeat, and it needs about 90 times the text's size. Training
on a sample would give other tokens, with which no checkpoint resumes. Here a byte costs three
integers: its token, its word's count and its place.
"""

import heapq
from collections import Counter
from collections.abc import Iterable, Iterator

import numpy as np

_NO_TOKEN = ord(" ")  # Between words and inside tokens. The byte-level alphabet has no space.


def learn_merges(words: Iterable[str]) -> Iterator[tuple[str, str]]:
    """The most frequent pair, again and again. Of equally frequent ones, that of older tokens.

    `words` are spelled in the byte-level alphabet, as the pre-tokenizer gives them.
    """
    text = _Text(words)
    # One entry a token, for the best pair that it starts. A merge can only make that pair rarer,
    # so an entry needs counting again only when it reaches the top.
    queue = sorted(text.best_pair(token) for token in text.places)
    while queue and queue[0][0] < 0:
        _, left, right = current = text.best_pair(queue[0][1])
        if current != queue[0]:
            heapq.heapreplace(queue, current)
            continue
        yield text.spellings[left], text.spellings[right]
        heapq.heappush(queue, text.best_pair(text.merge(left, right)))


class _Text:
    """The distinct words in one array, with each token's number at its first byte."""

    def __init__(self, words: Iterable[str]) -> None:
        counts = Counter(words)
        # A byte's number is its letter's code point, which keeps the alphabet's order.
        self.tokens = np.frombuffer(bytearray(" ".join([*counts, ""]), "utf-32-le"), "<i4")
        self.weights = np.fromiter(counts.values(), np.int32).repeat([len(w) + 1 for w in counts])
        self.spellings = [chr(code) for code in range(self.tokens.max() + 1)]
        self.places = {
            token: np.flatnonzero(self.tokens == token).astype(np.int32)
            for token in range(_NO_TOKEN + 1, len(self.spellings))
        }

    def best_pair(self, left: int) -> tuple[int, int, int]:
        """Minus the count, `left`, and the token that most often follows it."""
        places = self.places[left]
        places = self.places[left] = places[self.tokens[places] == left]
        following = self.tokens[places + len(self.spellings[left])]
        counts = np.bincount(following, self.weights[places], minlength=_NO_TOKEN + 1)
        counts[_NO_TOKEN] = 0
        right = int(counts.argmax())
        return -int(counts[right]), left, right

    def merge(self, left: int, right: int) -> int:
        """Join that pair everywhere, and return the new token. `best_pair(left)` comes first."""
        places, width = self.places[left], len(self.spellings[left])
        places = places[self.tokens[places + width] == right]
        if left == right:
            # The pairs in "aaaa" overlap: take every other one, from the start of each run.
            index = np.arange(len(places))
            starts_run = np.diff(places, prepend=places[0]) != width
            places = places[(index - np.maximum.accumulate(index * starts_run)) % 2 == 0]
        token = len(self.spellings)
        self.spellings.append(self.spellings[left] + self.spellings[right])
        self.tokens[places], self.tokens[places + width] = token, _NO_TOKEN
        self.places[token] = places
        return token

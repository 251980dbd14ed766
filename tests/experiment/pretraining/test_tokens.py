import json
import random
import tracemalloc

import pytest
from tokenizers import Tokenizer, models, pre_tokenizers, trainers

from update_dynamics._errors import UserError
from update_dynamics.experiment.corpus import builtin_paragraphs
from update_dynamics.experiment.pretraining import merges
from update_dynamics.experiment.pretraining.tokens import EOS_ID, all_targets, prepare_corpus


@pytest.fixture(scope="module")
def corpus():
    return prepare_corpus(builtin_paragraphs() * 2, 6400)


def test_built_in_text_fills_the_vocabulary(corpus):
    assert corpus.tokenizer.get_vocab_size() == 6400


def test_each_paragraph_is_in_exactly_one_part(corpus):
    texts = corpus.tokenizer.decode_batch(corpus.training + corpus.held_out)
    assert sorted(texts) == sorted(builtin_paragraphs())
    assert len(corpus.held_out) == round(len(texts) / 10)


def test_any_text_survives_and_gives_no_special_token(corpus):
    text = "梯度 🙂 <s>struck</s> <pad>"
    ids = corpus.tokenizer.encode(text).ids
    assert min(ids) > EOS_ID
    assert corpus.tokenizer.decode(ids) == text


def test_tokenizer_is_repeatable_and_has_not_seen_the_held_out_text():
    words = [letter * 8 for letter in "abcdefghijklmnopqrst"]
    first, second = prepare_corpus(words, 6400), prepare_corpus(words, 6400)
    assert first.training == second.training
    assert {len(document) for document in first.training} == {1}
    assert {len(document) for document in first.held_out} == {8}


def clauses(seed, letters, count):
    rng = random.Random(seed)
    weights = [1 / rank for rank in range(1, len(letters) + 1)]
    return ["".join(rng.choices(letters, weights, k=rng.randint(5, 60))) for _ in range(count)]


HAN = "，" + "".join(map(chr, range(0x4E00, 0x5600)))


def assert_is_the_librarys_tokenizer(corpus, vocab_size):
    """A checkpoint resumes only on the same tokens, and released ones have `BpeTrainer`'s."""
    texts = corpus.tokenizer.decode_batch(corpus.training)
    oracle = Tokenizer(models.BPE())
    oracle.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    trainer = trainers.BpeTrainer(
        vocab_size=vocab_size,
        special_tokens=["<pad>", "<s>", "</s>"],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    oracle.train_from_iterator(texts, trainer)
    oracle.encode_special_tokens = True
    ours, theirs = (json.loads(each.to_str()) for each in (corpus.tokenizer, oracle))
    assert ours | {"decoder": None} == theirs
    assert corpus.training == [oracle.encode(text).ids for text in texts]


def test_built_in_text_gets_the_librarys_tokens(corpus):
    assert_is_the_librarys_tokenizer(corpus, 6400)


@pytest.mark.parametrize("letters", ["ab", "aab c", "<s>/ 1'", "哈啊 🙂", HAN], ids=range(5))
@pytest.mark.parametrize("vocab_size", [259, 300, 6400])
def test_runs_ties_and_exhausted_pairs_get_the_librarys_tokens(letters, vocab_size):
    corpus = prepare_corpus(clauses(vocab_size, letters, 60), vocab_size)
    assert_is_the_librarys_tokenizer(corpus, vocab_size)


@pytest.mark.parametrize("vocab_size", [400, 70_000])
def test_words_counted_in_parts_get_the_librarys_tokens(vocab_size, monkeypatch):
    monkeypatch.setattr(merges, "_WORDS_AT_ONCE", 7)
    corpus = prepare_corpus(clauses(0, "哈 啊，ab", 60), vocab_size)
    assert_is_the_librarys_tokenizer(corpus, vocab_size)


def test_count_of_a_word_can_pass_16_bits():
    assert merges.learn_merges(["ab"] * 2**16 + ["cd"] * 2, 1) == [("a", "b")]


def test_text_without_spaces_is_tokenized_in_a_small_multiple_of_its_size():
    paragraphs = clauses(0, HAN, 2000)
    tracemalloc.start()
    try:
        prepare_corpus(paragraphs, 300)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 25 * len("".join(paragraphs).encode())


def test_decoding_gives_only_whole_characters(corpus):
    ids = corpus.tokenizer.encode("梯度").ids
    texts = [corpus.tokenizer.decode(ids[:count]) for count in range(1, 7)]
    assert texts == ["", "", "梯", "梯", "梯", "梯度"]
    assert corpus.tokenizer.decode(ids[1:]) == "度"


def test_long_text_holds_out_less_than_a_tenth():
    corpus = prepare_corpus([f"{index:03} " + "word " * 999 for index in range(200)], 300)
    assert len(corpus.held_out) == 8


def test_too_few_paragraphs():
    with pytest.raises(UserError, match="2 distinct paragraphs"):
        prepare_corpus(["one", "two"] * 50, 6400)


def test_targets_end_in_eos():
    assert all_targets([[5, 6], [7]]).tolist() == [5, 6, EOS_ID, 7, EOS_ID]

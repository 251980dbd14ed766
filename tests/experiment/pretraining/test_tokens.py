import pytest

from update_dynamics._errors import UserError
from update_dynamics.experiment.corpus import builtin_paragraphs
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


def test_long_text_holds_out_less_than_a_tenth():
    corpus = prepare_corpus([f"{index:03} " + "word " * 999 for index in range(200)], 300)
    assert len(corpus.held_out) == 8


def test_too_few_paragraphs():
    with pytest.raises(UserError, match="2 distinct paragraphs"):
        prepare_corpus(["one", "two"] * 50, 6400)


def test_targets_end_in_eos():
    assert all_targets([[5, 6], [7]]).tolist() == [5, 6, EOS_ID, 7, EOS_ID]

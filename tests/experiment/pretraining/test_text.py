import gzip
import json
import unicodedata

import pytest

from update_dynamics._errors import UserError
from update_dynamics.experiment.pretraining import text
from update_dynamics.experiment.pretraining.text import read_paragraphs

PARAGRAPHS = ["The café opens at nine, and she is there.", "It costs €5 – “a fair price”.", "End."]
PLAIN = "\n\n".join(PARAGRAPHS).replace("nine, ", "nine,\n") + "\n"
RECORDS = [{"id": index, "text": paragraph} for index, paragraph in enumerate(PARAGRAPHS)]
LINES = "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in RECORDS)

both_formats = pytest.mark.parametrize(
    ("name", "content"), [("a.txt", PLAIN), ("a.jsonl", LINES)], ids=["txt", "jsonl"]
)


@pytest.fixture
def read(tmp_path):
    def read(name, content, **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_paragraphs(tmp_path / name, **options)

    return read


@both_formats
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r", "\r\r\n", " \t\n"])
def test_encodings_and_line_ends(read, name, content, encoding, newline):
    assert read(name, content.replace("\n", newline).encode(encoding)) == PARAGRAPHS


@both_formats
def test_joined_files_and_decomposed_letters(read, name, content):
    joined = f"\ufeff{content}\n\ufeff{unicodedata.normalize('NFD', content)}"
    assert read(name, joined) == PARAGRAPHS


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("lines.txt", "\n".join(PARAGRAPHS) + "\n\n"),
        ("stray_nul.txt", PLAIN + "\0"),
        ("notepad.jsonl.txt", LINES),
        ("gaps.jsonl", LINES.replace("\n", "\n\n") + '{"text": null}\n{"text": ""}'),
        ("commas.jsonl", LINES.replace("\n", ",\n")),
        ("capital.JSONL", LINES.replace('"text"', '"Text"')),
        ("list.json", json.dumps(RECORDS, indent=2)),
        ("one_record.jsonl", json.dumps({"text": PLAIN})),
    ],
    ids=lambda value: value[:12],
)
def test_other_layouts(read, name, content):
    assert read(name, content) == PARAGRAPHS


def test_odd_characters_in_a_record(read):
    assert read("a.jsonl", '{"text": "a\u2028b\tc \\ud83d"}') == ["a b c ?"]


@pytest.mark.parametrize(
    ("encoding", "sentence"),
    [
        ("cp1252", "Le garçon a déjà mangé une crème brûlée près de la fenêtre."),
        ("cp1251", "Мы обучаем небольшую языковую модель на собственном тексте."),
        ("gb18030", "我们用自己的文本训练一个小型语言模型，并且观察每一次更新的大小。"),
    ],
)
def test_code_page_is_guessed_aloud_or_given(read, encoding, sentence):
    data = f"{sentence}\n\n".encode(encoding) * 5
    with pytest.warns(UserWarning, match=f"read as {encoding}"):
        assert read("a.txt", data) == [sentence]
    assert read("a.txt", data, encoding=encoding) == [sentence]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.txt", " \n", "holds no text"),
        ("a.jsonl", "", "holds no text"),
        ("a.jsonl", LINES + '{"text": "cut o', "line 4: Unterminated"),
        ("a.jsonl", LINES + '{"content": "x"}', r"line 4: .*only \['content'\]"),
        ("a.jsonl", '{"text": ["x"]}', "line 1: .* not a string"),
        ("a.jsonl", "12", "not a JSON object"),
        ("a.jsonl", "[" * 100_000, "line 1"),
        ("a.jsonl", gzip.compress(LINES.encode()), "not plain text"),
        ("a.txt", b"%PDF-1.7", "not plain text"),
        ("a.txt", b"abcdef\0\0\1", "not plain text"),
    ],
    ids=range(10),
)
def test_unusable_file(read, name, content, message):
    with pytest.raises(UserError, match=message):
        read(name, content)


@pytest.mark.parametrize("encoding", ["ascii", "no-such-encoding"])
def test_wrong_encoding(read, encoding):
    with pytest.raises(UserError, match="cannot be read as text"):
        read("a.txt", PLAIN, encoding=encoding)


def test_missing_file_folder_and_limit(read, tmp_path, monkeypatch):
    for path in (tmp_path / "absent.txt", tmp_path):
        with pytest.raises(UserError, match="is not a file"):
            read_paragraphs(path)
    monkeypatch.setattr(text, "MAX_BYTES", 10)
    with pytest.raises(UserError, match="over the limit"):
        read("a.txt", PLAIN)

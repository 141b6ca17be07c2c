import csv
import json
import stat

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from textgan_tf.base.errors import UserError
from textgan_tf.data.read_settings import ReadSettings
from textgan_tf.data.readers import normalize_text, read_texts
from textgan_tf.data.writers import write_texts

CELLS = st.text(
    st.sampled_from("'\"=+-@,;|\t\n 1a") | st.characters(codec="utf-8", min_codepoint=1)
).filter(normalize_text)


@settings(derandomize=True, deadline=None, database=None, max_examples=40)
@given(rows=st.lists(st.tuples(CELLS, CELLS), min_size=1, max_size=4), multiline=st.booleans())
@pytest.mark.parametrize("name", ["a.csv", "a.tsv", "a.jsonl", "a.json", "a.csv.gz"])
def test_table_round_trip(tmp_path_factory, name, rows, multiline):
    path = tmp_path_factory.getbasetemp() / name
    texts, labels = zip(*rows, strict=True)
    read_settings = ReadSettings(multiline=multiline)
    write_texts(path, texts, labels, multiline)
    result = read_texts([path], read_settings, "label")
    assert result.texts == [normalize_text(text, multiline) for text in texts]
    assert len(result.labels) == len(labels)
    write_texts(path, texts, multiline=multiline)
    assert read_texts([path], read_settings).texts == result.texts


@pytest.mark.parametrize("name", ["a.txt", "a.smi", "a.fasta", "a.txt.xz", "a.smi.bz2"])
def test_sequence_round_trip(tmp_path, name):
    write_texts(tmp_path / name, ["CCO", "CCN"], ["alcohol", "amine"])
    assert read_texts([tmp_path / name]).texts == ["CCO", "CCN"]


def test_json_output_is_one_array(tmp_path):
    write_texts(tmp_path / "a.json", ["a", "b"], ["x", "y"])
    expected = [{"text": "a", "label": "x"}, {"text": "b", "label": "y"}]
    assert json.loads((tmp_path / "a.json").read_text()) == expected


def test_formulas_are_escaped(tmp_path):
    write_texts(tmp_path / "a.csv", ["=1+1", " @home", "-1+A1"], ["+x", "-1", "a"])
    assert (tmp_path / "a.csv").read_text() == "text,label\n'=1+1,'+x\n'@home,-1\n'-1+A1,a\n"
    assert read_texts([tmp_path / "a.csv"], label_column="label").labels == ["+x", "-1", "a"]


@pytest.mark.parametrize("name", ["a.csv", "a.tsv"])
@pytest.mark.parametrize("delimiter", ",;\t")
def test_no_delimiter_exposes_an_embedded_formula(tmp_path, name, delimiter):
    texts = ["ok;=1+1", "ok,=1+1", "ok; @a"]
    write_texts(tmp_path / name, texts)
    with (tmp_path / name).open() as file:
        assert list(csv.reader(file, delimiter=delimiter))[1:] == [[text] for text in texts]


def test_plain_output_delimits_texts_unambiguously(tmp_path):
    path = tmp_path / "new" / "a.txt"
    write_texts(path, ["one\n\ntwo", "=3"], ["a", "b"])
    assert path.read_text() == "one two\n=3\n"
    write_texts(path, ["one\n\ntwo", "=3"], multiline=True)
    assert path.read_text() == "one\ntwo\n\n=3\n\n"


@pytest.mark.parametrize(("name", "message"), [("a.xlsx", "XLSX"), ("a.smi", "whitespace")])
def test_unwritable_format_is_rejected(tmp_path, name, message):
    with pytest.raises(UserError, match=message):
        write_texts(tmp_path / name, ["two words"])
    assert not list(tmp_path.iterdir())


def test_replaced_file_keeps_its_mode(tmp_path):
    path = tmp_path / "a.txt"
    path.touch(0o600)
    write_texts(path, ["new"])
    assert (path.read_text(), stat.S_IMODE(path.stat().st_mode)) == ("new\n", 0o600)


def test_failed_write_keeps_the_previous_file(tmp_path, monkeypatch):
    def raise_disk_full(descriptor):
        raise OSError(28, "No space left on device")

    write_texts(tmp_path / "a.txt", ["old"])
    monkeypatch.setattr("os.fsync", raise_disk_full)
    with pytest.raises(UserError, match="No space left"):
        write_texts(tmp_path / "a.txt", ["new"])
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old\n"]

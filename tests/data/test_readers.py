import bz2
import csv
import gzip
import json
import lzma
import os
import subprocess
import sys
import threading

import pytest

from textgan_tf.base.errors import UserError
from textgan_tf.data import lines
from textgan_tf.data.read_settings import ReadSettings
from textgan_tf.data.readers import read_file_groups, read_texts

TEXTS = ["Where is my card?", "The café, please."]
PLAIN = "Where is my card?\nThe café, please.\n"
CSV = 'id,text,kind\n1,Where is my card?,card\n2,"The café, please.",food\n'
TSV = "text\tkind\nWhere is my card?\tcard\nThe café, please.\tfood\n"
JSONL = (
    '{"text": "Where is my card?", "kind": "card"}\n{"kind": "food", "text": "The café, please."}'
)
RECORDS = list(map(json.loads, JSONL.splitlines()))
SENTENCES = [
    f"the {animal} {action} today"
    for animal in ("cat", "dog", "owl", "fox")
    for action in ("sleeps", "eats", "runs")
]
MOLECULES = ["CCO", "c1ccccc1Cl", "[Na+].[Cl-]"]


def format_rows(template, header=""):
    """Formats each of `SENTENCES` as a line, with its index and an alternating label."""
    return header + "".join(
        template.format(text=text, index=index, label=("joy", "fear")[index % 2]) + "\n"
        for index, text in enumerate(SENTENCES)
    )


def name_case(value):
    return value[:30] if isinstance(value, str) else ""


@pytest.fixture
def write_file(tmp_path):
    def write(name, content):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write


@pytest.fixture
def read_file(write_file):
    def read(name, content, label_column=None, **options):
        return read_texts([write_file(name, content)], ReadSettings(**options), label_column)

    return read


@pytest.mark.parametrize(
    "content",
    [
        PLAIN.replace("\n", "\r\n"),
        PLAIN.replace("\n", "\r"),
        "\ufeff" + PLAIN,
        PLAIN.replace("\n", "\n\n \n"),
        PLAIN.replace("\n", " \t\n"),
        PLAIN.rstrip(),
        PLAIN.replace(" ", "\t"),
        PLAIN.replace(" ", "\xa0"),
        PLAIN.replace(" ", "\u2028"),
        PLAIN.replace("é", "e\u0301"),
        gzip.compress(PLAIN.encode(), mtime=0),
        bz2.compress(PLAIN.encode()),
        lzma.compress(PLAIN.encode()),
    ],
    ids=name_case,
)
def test_plain_text_is_normalized(read_file, content):
    assert read_file("a.txt", content).texts == TEXTS


@pytest.mark.parametrize(
    "content",
    [
        "text, call or email me\nsee you, then\nfine, thanks\n",
        format_rows("Well, {text}"),
        format_rows("{text}; really"),
        format_rows("{text} for 1,000"),
        format_rows("{text}").replace(" ", "\t"),
        format_rows("\t{text}"),
        format_rows("{{name}} says {text}"),
        format_rows("<s> {text} </s>"),
        format_rows("> {text}"),
        format_rows("[{label}] {text}"),
        format_rows('"{text}"'),
        ">be me\nwow\n>go home\nsad\n",
        "{hello}\n<3\n",
        "你好,世界\n再见,朋友\n",
    ],
    ids=name_case,
)
def test_punctuated_sentences_are_read_as_whole_lines(read_file, content):
    expected = [" ".join(line.split()) for line in content.splitlines()]
    assert read_file("a.txt", content).texts == expected


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", CSV),
        ("a.csv", "\ufeff" + CSV.replace("\n", "\r\n")),
        ("a.csv", "text;kind\nWhere is my card?;card\nThe café, please.;food\n"),
        ("a.csv", TSV),
        ("a.csv", CSV.replace("café, ", "café,\n")),
        ("a.csv", "Questions, January\n\n" + CSV),
        ("a.csv", "Questions,,\n" + CSV),
        ("a.csv", "sep=,\n" + CSV),
        ("a.csv", CSV.replace("card\n", "card\n,,\n\n")),
        ("a.csv", CSV.replace("text,kind", "TEXT, Kind ")),
        ("a.csv", CSV.replace("card\n", "card\n\ufeffid,text,kind\n")),
        ("a.csv", CSV.replace("\n1,", "\n" + "1" * 132_000 + ",")),
        ("A.CSV.GZ", gzip.compress(CSV.encode(), mtime=0)),
        ("a.csv.xz", lzma.compress(CSV.encode())),
        ("a.tsv", TSV),
        ("a.tsv", TSV.replace("The café, please.", '"The café,\nplease."')),
        ("a.jsonl", JSONL),
        ("a.jsonl", JSONL.replace("my card", r"my\ncard").replace('"text"', '"Text"', 1)),
        ("a.json", JSONL),
        ("a.json", json.dumps(RECORDS, indent=2)),
        ("a.json", json.dumps([record | {"notes": "x" * 600_000} for record in RECORDS])),
    ],
    ids=name_case,
)
def test_text_and_label_columns_are_selected(read_file, name, content):
    unlabelled, labelled = read_file(name, content), read_file(name, content, "kind")
    assert (unlabelled.texts, unlabelled.labels) == (TEXTS, None)
    assert (labelled.texts, labelled.labels) == (TEXTS, ["card", "food"])


@pytest.mark.parametrize(
    ("name", "content", "options"),
    [
        ("a.csv", format_rows("{text}", "Sentence\n"), {}),
        ("a.csv", format_rows("{text},", "review_body,\n"), {}),
        ("a.csv", format_rows("{text}", "My export\n\ntext\n"), {}),
        ("a.csv", format_rows("{text}", 'My export\n""\nsentence\n'), {}),
        ("a.csv", format_rows("{text}", "# Exported today\nsentence\n"), {}),
        ("a.csv", format_rows("{text}", "sep=,\nsentence\n"), {}),
        ("a.csv", format_rows("{index},{text}", ",0\n"), {}),
        ("a.csv", format_rows('"{index}","{text}"', '"","x"\n'), {}),
        ("a.csv", format_rows("{text}", "frase\n"), {"text_column": "frase"}),
        ("a.csv", format_rows("{label},{text}", "kind,frase\n"), {"label_column": "kind"}),
        ("a.csv", format_rows("{index},{text}", "Tickets,\nid,body\n"), {"text_column": "BODY"}),
        ("a.csv", format_rows("{text}"), {"columns": "text"}),
        ("a.csv", format_rows("{text}"), {"format": "txt"}),
        ("a.csv", format_rows("{text};{label}"), {"columns": "text,label"}),
        ("a", format_rows("{label}\t{text}"), {"format": "tsv", "columns": "label, text"}),
        ("a.txt", format_rows("{text}\t1", "m\tn\n"), {"format": "tsv", "text_column": "m"}),
        ("a.xml", format_rows("{text}"), {"format": "txt"}),
        ("a.json", json.dumps(SENTENCES), {}),
        ("a.jsonl", format_rows('{{"frase": "{text}"}}'), {}),
    ],
    ids=name_case,
)
def test_exactly_the_texts_are_read(read_file, name, content, options):
    assert read_file(name, content, **options).texts == SENTENCES


def test_headerless_table_keeps_its_first_row(read_file):
    content = "spam\tWin, now\nham\tHello\n"
    result = read_file("sms", content, "label", format="tsv", columns="label,text")
    assert (result.texts, result.labels) == (["Win, now", "Hello"], ["spam", "ham"])


def test_single_column_keeps_commas_and_a_row_named_text(read_file):
    assert read_file("a.csv", "sentence\n" + PLAIN).texts == TEXTS
    assert read_file("a.csv", "word\nfig\ntext\nplum\n").texts == ["fig", "text", "plum"]


@pytest.mark.parametrize(
    "texts", [['"Hi," she said.'], ['"Best so far', "it is fine", 'it is 6"'], ['"Open', 'shut"']]
)
def test_stray_quotes_in_tsv_belong_to_the_texts(read_file, texts):
    content = "text\tn\n" + "".join(f"{text}\t1\n" for text in texts)
    assert read_file("a.tsv", content).texts == texts


@pytest.mark.parametrize(
    ("template", "header", "options"),
    [
        ("{}", "", {}),
        ("{}\tMOL1", "", {}),
        ("{} some name", "# A comment\n", {}),
        ("{} MOL1", "SMILES Name\n", {}),
        ("{} MOL1", "smiles name\n", {"text_column": "smiles"}),
    ],
)
def test_smiles_file_yields_molecules_without_names(read_file, template, header, options):
    content = header + "\n".join(map(template.format, MOLECULES))
    assert read_file("a.smi", content, **options).texts == MOLECULES


def test_fasta_joins_wrapped_sequences_and_drops_headers(read_file):
    content = ";comment\n>a first\nMKV\nLAG\n\n>b\nGGW\n"
    assert read_file("a.fa", content).texts == ["MKVLAG", "GGW"]


@pytest.mark.parametrize(
    ("name", "content", "options", "message"),
    [
        # Bytes.
        ("a.txt", b"fine\ncaf\xe9\n", {}, r"a\.txt, line 2 .*--encoding"),
        ("a.txt", b"fine\n" * 9999 + b"\xff", {}, "line 10000 .*--encoding"),
        ("a.txt", PLAIN.encode("utf-16"), {}, "line 1 .*--encoding"),
        ("a.txt", "a\nb".encode("utf-16-le"), {}, "line 1 contains a NUL"),
        ("a.txt", PLAIN, {"encoding": "utf-16"}, "--encoding=utf-16 .* is UTF-8"),
        ("a.txt", PLAIN, {"encoding": "cp1252"}, "--encoding=cp1252 .* is UTF-8"),
        ("a.txt", PLAIN.encode() * 2 + b"\xe9", {"encoding": "cp1252"}, "mixes .* line 5 is not"),
        ("a.txt", PLAIN, {"encoding": "klingon"}, "--encoding=klingon"),
        ("a.txt", "", {}, "has no texts"),
        ("a.csv", " \n\n", {}, "has no texts"),
        ("a.json", "[]", {}, "has no texts"),
        ("a.gz", gzip.compress(PLAIN.encode(), mtime=0)[:-12], {}, r"corrupt \.gz"),
        ("a.xz", lzma.compress(PLAIN.encode())[:-30], {}, r"corrupt \.xz"),
        # Unsupported formats, by suffix and by content.
        ("a.xlsx", b"PK\x03\x04", {}, "XLSX"),
        ("a.parquet", b"PAR1", {}, "PARQUET"),
        ("a.tar.gz", b"", {}, "TAR"),
        ("a.srt", PLAIN, {}, "SRT"),
        ("a.csv", b"PK\x03\x04\x14\x00", {}, "ZIP"),
        ("a.smi", "version https://git-lfs.github.com/spec/v1\nsize 1\n", {}, "Git LFS pointer"),
        ("a", 'window.tweets = [\n {\n "text": "a"\n }\n]', {}, "JavaScript"),
        ("a.txt", '<?xml version="1.0"?>\n<a>b</a>', {}, "XML"),
        ("a.txt", "<posts>\n<post>Hello</post>\n</posts>", {}, "XML"),
        ("a.csv", "<!DOCTYPE html>\n<html>", {}, "HTML"),
        ("a.txt", r"{\rtf1\ansi Hello}", {}, "RTF"),
        ("a.txt", "1\n00:00:01,000 --> 00:00:02,000\nHello\n", {}, "SRT"),
        # Supported formats under another suffix.
        ("a.txt", JSONL, {}, "--format=jsonl"),
        ("a.txt", json.dumps(RECORDS, indent=1), {}, "--format=json,"),
        ("a.txt", ">a\nMKV\n>b\nGGW\n", {}, "--format=fasta"),
        ("a.txt", CSV, {}, "'id', 'text', 'kind'.*--format=csv"),
        ("a.txt", TSV, {"text_column": "txet"}, "'text', 'kind'.*--format=tsv"),
        ("a", format_rows("{label}\tso, {text}"), {"label_column": "a"}, "'joy', 'so, .*--columns"),
        ("a.txt", format_rows("{text};{label}"), {}, "--format=csv.*--columns"),
        ("a.txt", format_rows("{index},{text}"), {}, "--format=csv.*--columns"),
        ("a.txt", format_rows("{text}", "Text\n"), {}, "header 'Text'.*--format=csv"),
        ("a.smi", "CCO,1\nCCC,2\n", {}, "--format=csv"),
        ("a.smi", "MOL1 CCO\nMOL2 CCC\n", {}, "not a whole SMILES"),
        ("a.smi", "C C ( C ) O\nC C O\n", {}, "not a whole SMILES"),
        ("a.fasta", "MKV\nGGW\n", {}, "line 1 .*--format=txt"),
        # Flags that cannot apply.
        ("a.txt", PLAIN, {"label_column": "kind"}, "no labels"),
        ("a.txt", PLAIN, {"text_column": "question"}, "--text_column=question applies to no"),
        ("a.txt", PLAIN, {"columns": "text"}, "--columns=text applies to no"),
        ("a.txt", PLAIN, {"multiline": True}, "no blank line"),
        ("a.csv", CSV, {"text_column": "txet"}, "txet.*'id', 'text', 'kind'"),
        ("a.csv", "Label,Text\na,b\n", {"columns": "label,text"}, "names its columns"),
        ("a.csv", CSV, {"columns": "text,kind"}, "names 2 columns.* has 3"),
        ("a.csv", CSV, {"label_column": "class"}, "'id', 'text', 'kind'.*--label_column"),
        ("a.csv", CSV, {"label_column": "text"}, "both the text and the label"),
        # Ambiguous or invalid tables.
        ("a.csv", "text,kind\n", {}, "has no texts"),
        ("a.csv", "Anna\nBen\nCleo\n", {}, "'Anna', which may be a header.*--columns=text"),
        ("a.csv", "Anna\nBen\ntext\nCleo\n", {}, "'Anna', which may be a header"),
        ("a.csv", format_rows("{index},{text}", "Tickets,\nid,body\n"), {}, "'id', 'body'"),
        ("a.csv", format_rows("{index},{text}", "Reviews\nid,body\n"), {}, "'id', 'body'"),
        ("a.csv", format_rows("{text},{index}", ",count\n"), {}, "--columns"),
        ("a.csv", format_rows("{text},{text}", "Posts\nwhat was said,by whom\n"), {}, "'by whom'"),
        ("a.csv", "question,answer\nWhy?,So.\n", {}, "'question', 'answer'.*--text_column"),
        ("a.csv", "message,type\nHi,\nYo,text\nBye,voice\n", {}, "'message', 'type'"),
        ("a.csv", "id,kind\n1,card\n", {"label_column": "kind"}, "no column 'text'"),
        ("a.csv", "text,text\na,b\n", {}, "more than one column"),
        ("a.csv", "text,kind\nfine,a\nwell, then,b\n", {}, "line 3 .*3 cells for 2"),
        ("a.csv", 'text,kind\nfine,a\n"open,b\nmore,c\n', {}, "line 3 .*double quotes"),
        ("a.csv", 'text,kind\n"open,a\nmore,b\nit is 6",c\n', {}, "line 2 .*only on line 4"),
        ("a.jsonl", JSONL + "\n{broken", {}, "line 3 is not valid JSON"),
        ("a.jsonl", '["a", "x"]\n["b", "y"]', {}, "record 1 is neither"),
        ("a.jsonl", '{"text": ["a"]}', {}, "record 1: 'text' is an array"),
        ("a.jsonl", '{"q": "a", "r": "b"}', {}, "'q', 'r'.*--text_column"),
    ],
    ids=name_case,
)
def test_invalid_file_raises_one_line(read_file, name, content, options, message):
    with pytest.raises(UserError, match=message) as error:
        read_file(name, content, **options)
    assert "\n" not in str(error.value)


def test_directory_and_missing_file_are_rejected(tmp_path):
    with pytest.raises(UserError, match="is a directory"):
        read_texts([tmp_path])
    with pytest.raises(UserError, match="No such file"):
        read_texts([tmp_path / "absent.txt"])


def test_line_length_is_limited(read_file):
    with pytest.raises(UserError, match="line 1 exceeds 1,000,000 characters"):
        read_file("a.txt.gz", gzip.compress(b"a" * 2**20) * 1024)
    with pytest.raises(UserError, match="line 2 exceeds 1,000,000 characters"):
        read_file("a.txt", "a\n" + "b" * 1_000_001 + "\n")


def test_line_count_is_limited(read_file, monkeypatch):
    monkeypatch.setattr(lines, "MAX_FILE_LINES", 10)
    with pytest.raises(UserError, match="exceeds 10 lines"):
        read_file("a.txt", "y\n" * 11)


def test_csv_field_size_limit_is_restored(read_file):
    expected = csv.field_size_limit()
    assert read_file("a.csv", "text\n" + "a" * 2 * expected).texts == ["a" * 2 * expected]
    assert csv.field_size_limit() == expected


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-32-be", "utf-8-sig", "iso2022_jp_2"])
def test_encoding_applies_only_to_files_that_are_not_utf8(write_file, encoding):
    paths = [write_file("a.csv", CSV.encode(encoding)), write_file("b.txt", PLAIN)]
    paths.append(write_file("c.txt", "ascii\n"))
    assert read_texts(paths, ReadSettings(encoding=encoding)).texts == [*TEXTS, *TEXTS, "ascii"]


@pytest.mark.parametrize(
    ("content", "file_format"), [(PLAIN, None), (CSV, "csv"), (JSONL, "jsonl")]
)
@pytest.mark.parametrize("compress", [bytes, gzip.compress])
def test_pipe_is_read(tmp_path, content, file_format, compress):
    pipe = tmp_path / "pipe"
    os.mkfifo(pipe)
    data = compress(content.encode())
    threading.Thread(target=pipe.write_bytes, args=[data], daemon=True).start()
    assert read_texts([pipe], ReadSettings(format=file_format)).texts == TEXTS


@pytest.mark.parametrize(
    ("reference_name", "reference_content", "options"),
    [
        ("b.csv", CSV.replace("text", "message"), {"text_column": "message"}),
        ("b.tsv", TSV.split("\n", 1)[1], {"columns": "text,kind"}),
        ("b.txt", TSV, {"format": "tsv"}),
    ],
    ids=name_case,
)
@pytest.mark.parametrize(
    ("samples_name", "samples_content"), [("a.smi", "CCO\n"), ("a.csv", "text,label\nCCO,x\n")]
)
def test_setting_applies_only_to_the_files_that_it_fits(
    write_file, samples_name, samples_content, reference_name, reference_content, options
):
    groups = {
        "samples": [write_file(samples_name, samples_content)],
        "reference": [write_file(reference_name, reference_content)],
        "train": [],
    }
    results = read_file_groups(groups, ReadSettings(**options))
    assert {name: result.texts for name, result in results.items()} == {
        "samples": ["CCO"],
        "reference": TEXTS,
    }


def test_group_format_overrides_the_shared_format(write_file):
    groups = {"samples": [write_file("a.txt", PLAIN)], "reference": [write_file("b.txt", TSV)]}
    results = read_file_groups(groups, ReadSettings(format="tsv"), group_formats={"samples": "txt"})
    assert results["samples"].texts == results["reference"].texts == TEXTS


@pytest.mark.parametrize(
    "options", [{"format": "csv"}, {"encoding": "cp1252"}, {"text_column": "a"}, {"columns": "a"}]
)
def test_setting_without_files_is_rejected(options):
    with pytest.raises(UserError, match=f"--{min(options)}=.* applies to no input file"):
        read_file_groups({"train": []}, ReadSettings(**options))
    assert read_file_groups({}, ReadSettings(**options), allow_unused_settings=True) == {}


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.txt", "a  b\nc\n\n\nd\ne\n \nf\ng"),
        ("a.csv", 'text\r\n"a b\r\n\r\nc"\r\n"d\ne"\r\n"f\ng\n"\r\n'),
        ("a.json", json.dumps(["a b\nc", "d \n e", "f\rg"])),
    ],
    ids=name_case,
)
def test_multiline_keeps_line_breaks_and_is_suggested(read_file, capsys, name, content):
    assert read_file(name, content, multiline=True).texts == ["a b\nc", "d\ne", "f\ng"]
    assert capsys.readouterr().err == ""
    assert " ".join(read_file(name, content).texts) == "a b c d e f g"
    assert "--multiline" in capsys.readouterr().err


def test_isolated_blank_lines_are_counted_without_a_hint(read_file, capsys):
    assert read_file("a.txt", "a\nb\n\nc\n\n\nd\n\n").skipped_counts == {"blank": 4}
    assert capsys.readouterr().err == ""


def test_skipped_records_are_counted_and_labels_are_strings(read_file):
    rows = [("a", 1), ("b", 2.50), ("c", True), (None, 1), (" ", 1), ("d", None), ("\ud83d", 1)]
    content = "\n".join(json.dumps({"text": text, "label": label}) for text, label in rows)
    result = read_file("a.jsonl", content, "label")
    assert (result.texts, result.labels) == (["a", "b", "c"], ["1", "2.5", "true"])
    assert result.skipped_counts == {"blank": 2, "without a label": 1, "with a broken character": 1}


def test_label_spellings_are_merged_across_groups(write_file, capsys):
    labels = {"train": ["Good", "good", "good", "1.0", "1", "1.1", "1.10"], "validation": ["GOOD"]}
    groups = {
        name: [write_file(f"{name}.csv", "text,label\n" + "".join(f"a,{v}\n" for v in values))]
        for name, values in labels.items()
    }
    results = read_file_groups(groups, ReadSettings(), "label")
    assert results["train"].labels == ["good", "good", "good", "1", "1", "1.1", "1.10"]
    assert results["validation"].labels == ["good"]
    assert "'GOOD', 'Good' into 'good'; '1.0' into '1'." in capsys.readouterr().err

    results = read_file_groups(groups, ReadSettings(), "label", merge_labels=False)
    assert {name: result.labels for name, result in results.items()} == labels


def test_readers_do_not_import_tensorflow():
    code = "import sys, textgan_tf.data.datasets; print('tensorflow' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"

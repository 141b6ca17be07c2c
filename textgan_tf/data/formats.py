"""Maps file name suffixes to formats and compression codecs."""

import bz2
import gzip
import lzma
from pathlib import Path
from typing import Any

TEXT_COLUMN = "text"
LABEL_COLUMN = "label"
DEFAULT_DELIMITERS = {"csv": ",", "tsv": "\t"}
COMPRESSION_MODULES: dict[str, Any] = {".gz": gzip, ".bz2": bz2, ".xz": lzma}

_SUFFIXES = {
    "csv": ".csv",
    "tsv": ".tsv .tab",
    "jsonl": ".jsonl .ndjson",
    "json": ".json",
    "smi": ".smi .smiles",
    "fasta": ".fasta .fa .faa .fna .fas",
}
_UNSUPPORTED_SUFFIXES = {
    "a spreadsheet": ".xlsx .xlsm .xlsb .xls .ods .numbers",
    "a document": ".docx .doc .odt .pages .pdf .rtf .epub .pptx",
    "a markup": ".xml .html .htm .xhtml .tmx .yaml .yml .toml",
    "a subtitle": ".srt .vtt .ass",
    "a source code": ".js .sql .ipynb",
    "an archive": ".zip .tar .tgz .7z .rar .zst .lz4",
    "a binary data": ".parquet .feather .arrow .avro .orc .h5 .hdf5 .npy .npz .pkl .pickle .pt "
    ".db .sqlite .sqlite3 .tfrecord",
    "an image": ".png .jpg .jpeg .svg",
    "a chemical table": ".sdf .mol .mol2",
    "a sequencing": ".fastq .fq",
}


def get_format(path: Path) -> str:
    """Returns the format that the suffix of `path` names, or `txt` for any other suffix."""
    return _look_up_suffix(path, _SUFFIXES) or "txt"


def describe_unsupported_format(path: Path) -> str | None:
    """Returns a phrase such as "a spreadsheet format (XLSX)" for an unsupported suffix."""
    category = _look_up_suffix(path, _UNSUPPORTED_SUFFIXES)
    return category and f"{category} format ({_get_suffix(path)[1:].upper()})"


def _look_up_suffix(path: Path, table: dict[str, str]) -> str | None:
    suffix = _get_suffix(path)
    return next((name for name, suffixes in table.items() if suffix in suffixes.split()), None)


def _get_suffix(path: Path) -> str:
    """Returns `.csv` for both `a.csv` and `A.CSV.GZ`."""
    is_compressed = path.suffix.lower() in COMPRESSION_MODULES
    return Path(path.stem if is_compressed else path.name).suffix.lower()

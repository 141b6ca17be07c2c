"""The settings that control how input files are parsed."""

import dataclasses

from textgan_tf.base.settings import Settings, setting

FORMATS = ("txt", "csv", "tsv", "jsonl", "json", "smi", "fasta")


@dataclasses.dataclass(frozen=True, kw_only=True)
class ReadSettings(Settings):
    """Shared by every command that reads text files."""

    format: str | None = setting(
        None, "Format of the input files. By default, each file's suffix decides.", choices=FORMATS
    )
    encoding: str = setting("utf-8", "Encoding of the input files that are not UTF-8.")
    text_column: str | None = setting(None, "Table column or JSON key that holds the text.")
    columns: str | None = setting(
        None, "Comma-separated column names for a table without a header row, such as label,text."
    )
    multiline: bool = setting(
        False, "Keep line breaks inside texts. In plain text, a blank line then ends each text."
    )

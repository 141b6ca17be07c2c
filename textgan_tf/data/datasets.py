"""The named data sets. The papers' files are downloaded once and verified on every use."""

import os
from pathlib import Path
from typing import NamedTuple

import platformdirs

from textgan_tf.base.errors import UserError
from textgan_tf.data.demo import generate_demo_texts
from textgan_tf.data.oracle import generate_oracle_texts
from textgan_tf.data.readers import read_texts
from textgan_tf.data.settings import DataSettings

DIRECTORY_VARIABLE = "TEXTGAN_DATA_DIR"


class Source(NamedTuple):
    url: str
    sha256: str


_HOST = "https://raw.githubusercontent.com"
_TEXYGEN = f"{_HOST}/geek-ai/Texygen/3104e22ac75f3cc2070da2bf5e2da6d2bef149ad/data"
_TILGAN = (
    f"{_HOST}/shizhediao/TILGAN/6115cc191a9f3cb39abc466a5da57b7c8cce5202"
    "/unconditional_generation/data/MS_COCO"
)
SOURCES = {
    "coco/train.txt": Source(
        f"{_TEXYGEN}/image_coco.txt",
        "2c0fd1f0f43aac6a9dc3926a535516ccf395de535e15ac1fd17cd569420736f5",
    ),
    "coco/test.txt": Source(
        f"{_TEXYGEN}/testdata/test_coco.txt",
        "72e25c9fb4d2cd43182ac602c92f6ffc377762147f9709572943b0b09174bcae",
    ),
    "news/train.txt": Source(
        f"{_TEXYGEN}/emnlp_news.txt",
        "9b7a94b9436c046afe20fbb602bc47db5dcda61a7e829230262b02fcff87145b",
    ),
    "news/test.txt": Source(
        f"{_TEXYGEN}/testdata/test_emnlp.txt",
        "03c646d08f766f4140443db4419b1f0ee292bc0db514208873e9f2e166b95bd2",
    ),
    "coco_large/train.txt": Source(
        f"{_TILGAN}/train.txt", "01e04adb821128855e27ac4dc194d07d9e58586de9cc11f592137edfdcea07a8"
    ),
    "coco_large/test.txt": Source(
        f"{_TILGAN}/test.txt", "4e5591068b0ac52a25193484969614bad1a60266a099ef3ffa275c6c45094c99"
    ),
}
GENERATED_TEXTS = {"demo": 5_000, "oracle": 10_000}  # The text count of each split.

_SPLIT_SEEDS = {"train": 1, "test": 2, "validation": 3}


def read_training_texts(settings: DataSettings) -> list[str]:
    return _load_split(settings, "train")


def load_test_texts(settings: DataSettings) -> list[str]:
    return _load_split(settings, "test")


def generate_oracle_validation_texts(settings: DataSettings) -> list[str]:
    """Returns additional sequences, so that all of the paper's 10,000 are used for training."""
    count = GENERATED_TEXTS["oracle"] // 10
    return generate_oracle_texts(count, settings.oracle_length, _SPLIT_SEEDS["validation"])


def get_cache_directory() -> Path:
    directory = os.environ.get(DIRECTORY_VARIABLE) or platformdirs.user_cache_dir("textgan-tf")
    return Path(directory).expanduser()


def list_data_files() -> list[Path]:
    """Returns the local path of each downloadable file, whether or not it exists."""
    return [get_cache_directory() / name for name in SOURCES]


def _load_split(settings: DataSettings, split: str) -> list[str]:
    if settings.dataset == "demo":
        return generate_demo_texts(GENERATED_TEXTS["demo"], _SPLIT_SEEDS[split])
    if settings.dataset == "oracle":
        count = GENERATED_TEXTS["oracle"]
        return generate_oracle_texts(count, settings.oracle_length, _SPLIT_SEEDS[split])
    return read_texts([_fetch_file(f"{settings.dataset}/{split}.txt")]).texts


def _fetch_file(name: str) -> Path:
    """Returns the path of the verified file `name`, after downloading it if it is missing."""
    import pooch  # Most commands do not need it, and it is slow to import.

    path, source = get_cache_directory() / name, SOURCES[name]
    # pooch would download over a file with another checksum, which may be the user's own.
    if path.exists() and pooch.file_hash(str(path)) != source.sha256:
        raise UserError(
            f"{path} differs from the file at {source.url}. "
            "Delete it to download it again, or pass it as --train_file."
        )
    try:
        return Path(pooch.retrieve(source.url, source.sha256, path.name, path.parent))
    except (OSError, ValueError) as error:
        reason = "wrong checksum" if type(error) is ValueError else " ".join(str(error).split())
        raise UserError(
            f"Cannot download {source.url} ({reason}). Save that file as {path} manually, or set "
            f"{DIRECTORY_VARIABLE} to a directory that contains {name}."
        ) from None

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from textgan_tf.base.errors import UserError
from textgan_tf.storage.outputs import check_output_file, record_output_file

STORED_RUN = Path(__file__).parent / "stored" / "format_1_relgan"
TRAINING_TEXTS = ["a red bus", "a green car", "the old tram"]
ANCESTOR_TEXTS = ["one small boat", "two tall ships"]


class FakeRun:
    """A format 1 run directory that records `settings` and was trained on `texts`."""

    def __init__(self, run_dir, texts, **settings):
        self.run_dir, self.texts = shutil.copytree(STORED_RUN, run_dir), texts
        manifest = json.loads((run_dir / "run.json").read_text())
        manifest["settings"] |= settings
        (run_dir / "run.json").write_text(json.dumps(manifest, default=str))

    def is_copy(self, texts):
        return np.isin(texts, self.texts)


@pytest.fixture
def run(tmp_path, monkeypatch):
    """A run with a validation file and an ancestor, in a project that was then moved."""
    monkeypatch.setenv("TEXTGAN_DATA_DIR", str(tmp_path / "cache"))
    project = tmp_path / "original"
    data = project / "data"
    data.mkdir(parents=True)
    (data / "train.csv").write_text("id,body\n" + "".join(f"1,{t}\n" for t in TRAINING_TEXTS))
    (data / "base.txt").write_text("\n".join(ANCESTOR_TEXTS))
    (data / "valid.txt").write_text("a held-out text\n")
    (data / "other.txt").write_text("the text of another run\n")
    FakeRun(project / "base", ANCESTOR_TEXTS, train_file=[data / "base.txt"])
    FakeRun(project / "runs" / "other", [], train_file=[data / "other.txt"])
    run = FakeRun(
        project / "runs" / "a",
        TRAINING_TEXTS + ANCESTOR_TEXTS,
        train_file=[data / "train.csv"],
        validation_file=[data / "valid.txt"],
        text_column="body",
        init_from=project / "base",
    )
    monkeypatch.chdir(project.rename(tmp_path / "moved"))
    run.run_dir = Path("runs/a")
    return run


def is_protected(path, run=None, inputs=()):
    try:
        check_output_file("output_file", path, inputs, run)
    except UserError as error:
        assert str(error).startswith(f"--output_file={path} ")
        return True
    return False


@pytest.mark.parametrize("name", ["train.csv", "valid.txt", "base.txt", "other.txt"])
def test_moved_data_file_is_protected(run, name):
    assert is_protected(f"data/{name}", run)
    assert is_protected(Path("data", name).rename(Path("..", name)), run)


@pytest.mark.parametrize("name", ["train.csv", "valid.txt", "base.txt"])
def test_renamed_data_file_is_protected(run, name):
    assert is_protected(Path("data", name).rename("renamed.dat"), run)


def test_renamed_and_edited_training_file_is_protected(run):
    path = Path("data/train.csv").rename("edited.csv")
    path.write_text(path.read_text() + "4,a new text\n")
    assert is_protected(path, run)


@pytest.mark.parametrize(
    "name",
    ["run.json", "subwords.model", "textgan.lock", "samples.txt", "tensorboard/train/events"],
)
def test_file_of_any_run_is_protected(run, name):
    Path("link").symlink_to(Path("base", name))
    assert is_protected(f"base/{name}")
    assert is_protected("link")


def test_linked_checkpoint_directory_is_protected(run):
    external = Path("runs/a/checkpoints").rename("external")
    Path("runs/a/checkpoints").symlink_to(external.resolve())
    assert is_protected("runs/a/checkpoints/000001.npz")
    assert is_protected("external/000001.npz", run)


@pytest.mark.parametrize("name", ["saved_model.pb", "variables/index", "assets.extra/textgan.json"])
def test_file_of_an_export_is_protected(tmp_path, name):
    assert not is_protected(tmp_path / name)
    (tmp_path / "saved_model.pb").touch()
    assert is_protected(tmp_path / name)


@pytest.mark.parametrize("link", [Path.symlink_to, Path.hardlink_to])
def test_linked_input_is_protected(tmp_path, link):
    source = tmp_path / "a.txt"
    source.write_text("text")
    link(tmp_path / "link.txt", source)
    assert is_protected(tmp_path / "link.txt", inputs=[tmp_path / "absent.txt", str(source)])
    assert not is_protected(tmp_path / "b.txt", inputs=[source])


def test_unwritable_path_is_rejected(tmp_path):
    (tmp_path / "file").touch()
    assert is_protected(tmp_path)
    assert is_protected(tmp_path / "file" / "a.txt")


@pytest.mark.parametrize("name", ["samples.txt", "runs/a/new.txt", "data/new.csv"])
def test_earlier_samples_may_be_replaced(run, name):
    assert not is_protected(name, run)
    Path(name).write_text("a red car\na green bus\nthe old tram\n")
    assert not is_protected(name, run)


def test_recorded_copies_may_be_replaced_until_they_are_edited(run):
    path = Path("samples.txt")
    path.write_text("\n".join(TRAINING_TEXTS))
    assert is_protected(path, run)
    record_output_file(path, run)
    assert not is_protected(path, run)
    path.write_text("\n".join(TRAINING_TEXTS[1:]))
    assert is_protected(path, run)


def test_own_outputs_may_be_replaced_while_the_validation_file_is_missing(run):
    Path("data/valid.txt").unlink()
    Path("report.html").write_text("<!DOCTYPE html>\n<html></html>\n")
    Path("samples.txt").write_text("a red car\n")
    record_output_file("samples.txt", run)
    assert not is_protected("samples.txt", run)
    assert not is_protected("report.html", run)

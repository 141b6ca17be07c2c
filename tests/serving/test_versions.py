import pytest

from textgan_tf.cli import export as export_command
from textgan_tf.serving.versions import add_version


def write_model(directory):
    (directory / "saved_model.pb").write_text("whole")


def list_names(directory):
    return sorted(path.name for path in directory.iterdir())


def test_a_version_follows_the_highest_number(tmp_path):
    export_dir = tmp_path / "new" / "model"
    assert add_version(export_dir, write_model) == export_dir / "1"
    for name in ("9", "010", "notes", "99.old"):
        (export_dir / name).mkdir()
    version = add_version(export_dir, write_model)
    assert version == export_dir / "11"
    assert (version / "saved_model.pb").read_text() == "whole"
    assert version.stat().st_mode == (export_dir / "9").stat().st_mode


def test_a_server_sees_no_version_until_it_is_whole(tmp_path):
    def fail_midway(directory):
        write_model(directory)
        assert not any(name.isdecimal() for name in list_names(tmp_path))
        raise OSError("No space left on device")

    with pytest.raises(OSError, match="No space"):
        add_version(tmp_path, fail_midway)
    assert list_names(tmp_path) == []


def test_exports_that_overlap_get_a_number_each(tmp_path):
    def write_slowly(directory):
        assert add_version(tmp_path, write_model).name == "1"
        write_model(directory)

    assert add_version(tmp_path, write_slowly).name == "2"
    assert list_names(tmp_path) == ["1", "2"]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ([], "Give --export_dir"),
        (["--export_dir=saved_model.pb"], "is a file"),
        (["--export_dir=."], "is one version"),
        (["--export_dir=gs://bucket/model"], "is not local"),
        (["--export_dir=out", "--precision=mixed_bfloat16"], "exports are float32"),
        (["--export_dir=out"], "Give --run_dir"),
    ],
)
def test_the_command_refuses_in_one_line_and_writes_nothing(
    flags, message, tmp_path, monkeypatch, run_failing_command
):
    write_model(tmp_path)
    monkeypatch.chdir(tmp_path)
    assert message in run_failing_command(export_command.main, *flags)
    assert list_names(tmp_path) == ["saved_model.pb"]

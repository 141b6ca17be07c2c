import numpy as np
import pytest

from textgan_tf import UserError
from textgan_tf.storage.checkpoints import Checkpoints
from textgan_tf.storage.progress import CheckpointRecord, Progress
from textgan_tf.storage.run_directory import RunDirectory


def make_arrays(step):
    return {name: np.full(3, step, np.float32) for name in ("a/kernel", "a/bias")}


def save_checkpoint(checkpoints, progress, *names):
    retained_numbers = progress.file_numbers
    progress.step += 1
    for name in (*names, "last"):
        progress.checkpoints[name] = CheckpointRecord(
            checkpoints.get_next_number(), "pretrain", progress.step, {}
        )
    checkpoints.write(progress, make_arrays(progress.step), retained_numbers)


@pytest.fixture
def checkpoints(tmp_path):
    """Four saves, of which the first is `best`."""
    checkpoints, progress = Checkpoints(RunDirectory(tmp_path)), Progress()
    for names in (["best"], [], [], []):
        save_checkpoint(checkpoints, progress, *names)
    return checkpoints


def test_only_named_files_and_the_previous_save_are_retained(checkpoints, tmp_path):
    assert sorted(int(file.stem) for file in tmp_path.glob("checkpoints/*")) == [1, 3, 4]
    np.testing.assert_equal(checkpoints.read("best")[1], make_arrays(1))


def test_corrupt_byte_never_yields_wrong_weights(checkpoints, tmp_path):
    file = tmp_path / "checkpoints" / "000004.npz"
    original, steps = file.read_bytes(), set()
    for offset in range(len(original)):
        flipped = (
            original[:offset] + bytes([original[offset] ^ 1 << offset % 8]) + original[offset + 1 :]
        )
        for contents in (flipped, original[:offset]):
            file.write_bytes(contents)
            progress, read = checkpoints.read("last")
            np.testing.assert_equal(read, make_arrays(progress.step))
            steps.add(progress.step)
    assert steps == {3, 4}  # Some bytes, such as dates, do not matter.


def test_corrupt_checkpoint_is_named_and_other_checkpoints_load(checkpoints, tmp_path):
    (tmp_path / "checkpoints" / "000001.npz").write_text("junk")
    with pytest.raises(UserError, match=r"checkpoint best: .*000001.npz is corrupt"):
        checkpoints.read("best")
    assert checkpoints.read("last")[0].step == 4


def test_name_known_only_to_a_corrupt_file_is_reported_as_corrupt(checkpoints, tmp_path):
    save_checkpoint(checkpoints, checkpoints.read("last")[0], "adversarial")
    (tmp_path / "checkpoints" / "000005.npz").write_text("junk")
    with pytest.raises(UserError, match=r"checkpoint adversarial: .* is corrupt"):
        checkpoints.read("adversarial")


def test_reader_retries_when_a_trainer_deletes_files(checkpoints, tmp_path, capsys):
    progress, reader = checkpoints.read("last")[0], Checkpoints(RunDirectory(tmp_path))
    read = reader._read_arrays

    def read_after_more_saves(*arguments):
        while progress.step < 7:
            save_checkpoint(checkpoints, progress)
        return read(*arguments)

    reader._read_arrays = read_after_more_saves
    np.testing.assert_equal(reader.read("last")[1], make_arrays(7))
    assert capsys.readouterr().err == ""


def test_run_without_checkpoints_is_rejected(tmp_path):
    with pytest.raises(UserError, match="no checkpoint yet"):
        Checkpoints(RunDirectory(tmp_path)).read("best")


def test_resuming_requires_every_named_checkpoint(checkpoints, tmp_path):
    assert checkpoints.read_resumable()[0].step == 4
    (tmp_path / "checkpoints" / "000001.npz").write_text("junk")
    with pytest.raises(UserError, match=r"Cannot resume .*000001.npz is corrupt"):
        checkpoints.read_resumable()


def test_state_arrays_are_neither_migrated_nor_read_as_weights(tmp_path):
    def rename_weights(arrays):
        return {f"new_{name}": array for name, array in arrays.items()}

    checkpoints, progress = Checkpoints(RunDirectory(tmp_path), rename_weights), Progress()
    progress.checkpoints["last"] = CheckpointRecord(1, "pretrain", 0, {})
    keys = ["a/bias", "optimizers/adam/a/bias/m", "state/buffer"]
    checkpoints.write(progress, dict.fromkeys(keys, np.zeros(1)), set())
    expected_keys = {"new_a/bias", "optimizers/adam/new_a/bias/m", "state/buffer"}
    assert checkpoints.read("last")[1].keys() == expected_keys
    assert checkpoints.read("last", weights_only=True)[1].keys() == {"new_a/bias"}

"""Sampling and steering through the Python API."""

import csv

import numpy as np
import pytest

import textgan_tf
from textgan_tf import UserError
from textgan_tf.data.demo import generate_demo_texts

LABELLED = {"label_column": "kind", "pretrain_epochs": 15}


def compute_length_difference(run):
    long, short = (
        np.mean([len(text.split()) for text in run.sample(300, label=label)])
        for label in ("long", "short")
    )
    return long - short


@pytest.mark.parametrize("model", ["relgan", "tilgan"])
def test_a_text_depends_on_its_seed_and_index_alone(model, train_tiny_run):
    run = train_tiny_run(model, **LABELLED)
    texts = run.sample(run.sampler.batch_size + 9, seed=1)
    assert len(texts) == run.sampler.batch_size + 9
    assert texts[-9:] != texts[:9] == run.sample(9, seed=1) != run.sample(9, seed=2)


@pytest.mark.parametrize("model", ["relgan", "tilgan"])
def test_label_steers_text_after_pretraining(model, train_tiny_run):
    assert (
        compute_length_difference(train_tiny_run(model, **LABELLED).load_checkpoint("pretrained"))
        > 1
    )


@pytest.mark.parametrize("model", ["relgan", "tilgan"])
def test_label_steers_text_after_adversarial_phase(model, train_tiny_run):
    run = train_tiny_run(model, **LABELLED).load_checkpoint("adversarial")
    assert run.phase == "adversarial"
    assert compute_length_difference(run) > 1


def test_labels_are_drawn_with_training_frequencies(train_tiny_run, captions_file):
    with captions_file.open() as file:
        share = np.mean([row["kind"] == "long" for row in csv.DictReader(file)])
    _, labels = train_tiny_run("relgan", **LABELLED).sample_with_labels(2000)
    assert labels.count("long") / 2000 == pytest.approx(share, abs=0.04)
    assert train_tiny_run("relgan").sample_with_labels(2)[1] is None


def test_a_prefix_is_continued(train_tiny_run):
    texts = train_tiny_run("relgan").sample(20, prefix="The  old")
    assert all(text.startswith("The old") for text in texts)
    assert len(set(texts)) > 10


def test_smallest_top_k_and_top_p_are_greedy(train_tiny_run):
    run = train_tiny_run("relgan")
    greedy = run.sample(1, temperature=0) * 5
    assert run.sample(5, top_k=1) == run.sample(5, top_p=1e-6) == greedy != run.sample(5)


def test_is_copy_ignores_spacing_case_and_final_punctuation(train_tiny_run):
    run = train_tiny_run("relgan")
    texts = run.read_training_texts()
    assert len(texts) == 300  # With the validation part.
    assert run.is_copy([f"  {text.upper().rstrip('.')} !" for text in texts]).all()
    assert not run.is_copy([f"{text} again" for text in texts]).any()


def test_novel_gives_the_first_texts_that_are_neither_copies_nor_repeats(train_tiny_run):
    run = train_tiny_run("relgan").load_checkpoint("best")
    known = run.read_training_texts()

    def sample_scripted_texts(seeds, _):
        texts = [[known[i % 300], f"new {i // 3}", f"New {i // 3}!"][i % 3] for i in seeds]
        return texts, [0] * len(texts)

    run.sampler.sample = sample_scripted_texts
    assert run.sample(400, novel=True) == [f"new {i}" for i in range(400)]


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        ("relgan", {"prefix": "The zebra"}, "'zebra', which is not in this model's vocabulary"),
        ("relgan", {"prefix": "the " * 99}, "99 tokens"),
        ("relgan", {"label": "long"}, "trained with --label_column"),
        ("relgan", {"temperature": float("nan")}, "--temperature must be"),
        ("relgan", {"novel": True, "temperature": 0}, "found only 1 of 10 new texts"),
        ("relgan", {"novel": True, "allow_copies": True}, "cannot apply"),
        ("relgan", {"temprature": 1}, "no option 'temprature'"),
        ("tilgan", {"prefix": "The"}, "no --prefix"),
    ],
)
def test_invalid_sampling_option_is_refused(model, options, message, train_tiny_run):
    with pytest.raises(UserError, match=message):
        train_tiny_run(model).sample(**options)


def test_an_unknown_label_lists_the_nearest(train_tiny_run):
    with pytest.raises(UserError, match="nearest are short, long"):
        train_tiny_run("relgan", **LABELLED).sample(label="shrot")


def test_run_that_learned_an_identifier_neither_samples_nor_exports_it(train_tiny_run, tmp_path):
    address, file = "ann.lee@example.org", tmp_path / "texts.txt"
    texts = generate_demo_texts(100, 0)
    file.write_text("\n".join(texts[:80] + [f"{address} {text}" for text in texts[80:]]))
    settings = {"replace_identifiers": False, "adversarial_iterations": 0}
    run = train_tiny_run("relgan", train_file=str(file), **settings)
    assert any(address in text for text in run.sample(300, allow_copies=True))
    assert not any(address in text for text in run.sample(300))
    assert address.encode() not in (run.export(tmp_path / "1") / "saved_model.pb").read_bytes()


def test_export_is_refused_if_model_spells_identifiers(train_tiny_run, tmp_path):
    file = tmp_path / "texts.txt"
    file.write_text("\n".join(f"{text} 4929 1837 5521" for text in generate_demo_texts(99, 0)))
    settings = {"replace_identifiers": False, "adversarial_iterations": 0, "pretrain_epochs": 8}
    with pytest.raises(UserError, match="would reveal identifiers"):
        train_tiny_run("relgan", train_file=str(file), **settings).export(tmp_path / "export")


@pytest.mark.parametrize("name", ["run.json", "tokenizer.json", "fingerprints.npy"])
@pytest.mark.parametrize("remaining_share", [0, 0.5])
def test_a_damaged_file_in_a_run_is_reported(name, remaining_share, copy_tiny_run):
    file = copy_tiny_run("relgan") / name
    file.write_bytes(file.read_bytes()[: int(remaining_share * file.stat().st_size)])
    with pytest.raises(UserError, match="damaged"):
        textgan_tf.load(file.parent).is_copy(["a text"])

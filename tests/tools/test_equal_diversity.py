import numpy as np
import pytest

from textgan_tf.data.demo import generate_demo_texts
from tools.reproduce import equal_diversity


def test_temperature_is_the_lowest_that_reaches_the_target_self_bleu():
    def make_texts(temperature):
        """Unique texts have a Self-BLEU of 0, and repeated ones of 1."""
        unique_count = round(320 * temperature / 3)
        return [f"a{i} b{i}" if i < unique_count else "a b" for i in range(320)]

    assert equal_diversity.find_temperature(make_texts) == pytest.approx(3 * 0.39, abs=0.02)


def test_each_source_is_decoded_at_its_own_temperature(train_tiny_run, monkeypatch):
    run, texts = train_tiny_run("tilgan").load_checkpoint("last"), generate_demo_texts(1, 0)
    temperatures, decoded = iter([0.5, 0.0, 2.0]), []

    def decode(latents, allow_copies):
        decoded.append(latents)
        return texts * len(latents)

    monkeypatch.setattr(equal_diversity, "_SAMPLE_COUNT", 4)
    monkeypatch.setattr(equal_diversity, "find_temperature", lambda _: next(temperatures))
    monkeypatch.setattr(run, "decode", decode)
    scores = equal_diversity.score_latent_sources(run, texts, texts)

    noise = np.random.default_rng(0).standard_normal((4, run.config.noise_size), np.float32)
    generated, gaussian, encoded = decoded
    np.testing.assert_allclose(generated, run.generator(0.5 * noise))
    np.testing.assert_allclose(gaussian[0].ravel(), run.model.gaussian.means[0])
    np.testing.assert_allclose(encoded, run.encode(texts * 4), atol=1e-5)
    assert scores["encoded_temperature"] == 2
    assert scores["gaussian_unsmoothed_bleu_2"] == pytest.approx(1)

"""TILGAN's entries in the conformance suite."""

import numpy as np

import tilgan_tf

IDS = np.int32([[4, 7, 2, 0, 0], [3, 0, 0, 0, 0], [9, 8, 7, 6, 0]])
SEQUENCES = np.random.default_rng(0).normal(size=(3, 5, 8)).astype("float32")
VECTORS = SEQUENCES[:, 0]

CASES = {
    "encoder block": {
        "make": lambda **kwargs: tilgan_tf.EncoderBlock(8, 2, 16, dropout=0.25, **kwargs),
        "inputs": SEQUENCES,
        "stochastic": True,
    },
    "autoencoder": {
        "make": lambda **kwargs: tilgan_tf.Autoencoder(
            10, 8, 1, 2, 16, 0.25, 4, 3, latent_noise=0.5, learned_noise=True, **kwargs
        ),
        "inputs": IDS,
        "stochastic": True,
    },
    "attention generator": {
        "make": lambda **kwargs: tilgan_tf.AttentionGenerator(4, 3, 2, 5, 6, **kwargs),
        "inputs": VECTORS,
    },
    "mlp generator": {
        "make": lambda **kwargs: tilgan_tf.MlpGenerator(4, 3, hidden_dim=16, **kwargs),
        "inputs": VECTORS,
        "batch_statistics": True,
    },
    "latent discriminator": {
        "make": lambda **kwargs: tilgan_tf.Discriminator("2021", hidden_dim=16, **kwargs),
        "inputs": SEQUENCES,
        "batch_statistics": True,
    },
    "fitted gaussian": {
        "make": lambda **kwargs: tilgan_tf.FittedGaussian(8, **kwargs),
        "inputs": VECTORS,
        "trainable": False,
    },
}

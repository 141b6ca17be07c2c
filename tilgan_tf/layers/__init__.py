"""TILGAN's Keras layers. Each `call` is the definition that `tilgan_tf.fast` is tested against.

Shapes: B texts, T positions, V token ids, W hidden units, P latent vectors of C units each.

`training=True` turns a layer's noise on, as in any Keras layer. So does a `seed`, an int64 pair,
which also makes the call stateless: the noise is then a pure function of the seed.
"""

from tilgan_tf.layers.autoencoder import Autoencoder
from tilgan_tf.layers.discriminator import Discriminator
from tilgan_tf.layers.gaussian import FittedGaussian
from tilgan_tf.layers.generator import AttentionGenerator, MlpGenerator
from tilgan_tf.layers.transformer import DecoderBlock, EncoderBlock

__all__ = [
    "AttentionGenerator",
    "Autoencoder",
    "DecoderBlock",
    "Discriminator",
    "EncoderBlock",
    "FittedGaussian",
    "MlpGenerator",
]

"""The improved TILGAN (Ren, Jiao and Kang, 2022). Only its layers import TensorFlow."""

from textgan_tf.base.lazy_layers import export_layers_lazily
from tilgan_tf.config import Config

_LAYER_NAMES = (
    *("Autoencoder", "EncoderBlock", "DecoderBlock"),
    *("AttentionGenerator", "MlpGenerator", "FittedGaussian", "Discriminator"),
)

__all__ = ["Config", *_LAYER_NAMES]
__getattr__ = export_layers_lazily(__name__, _LAYER_NAMES)

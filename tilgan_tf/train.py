"""Trains the improved TILGAN: an autoencoder, then a GAN on its latents.

With no flags it trains on a built-in demo. Give --train_file to train on your own texts.
"""

from textgan_tf.cli.train import run_train_command
from tilgan_tf.config import Config


def main() -> None:
    run_train_command(Config, __doc__)


if __name__ == "__main__":
    main()

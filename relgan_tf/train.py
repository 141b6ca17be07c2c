"""Trains RelGAN: maximum-likelihood pre-training, then the adversarial phase.

With no flags it trains on a built-in demo. Give --train_file to train on your own texts.
"""

from relgan_tf.config import Config
from textgan_tf.cli.train import run_train_command


def main() -> None:
    run_train_command(Config, __doc__)


if __name__ == "__main__":
    main()

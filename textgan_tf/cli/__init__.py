"""The commands. None imports TensorFlow before it has checked its flags."""

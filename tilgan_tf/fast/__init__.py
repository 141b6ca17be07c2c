"""Faster forward functions that read the weights of `tilgan_tf.layers` and equal their `call`."""

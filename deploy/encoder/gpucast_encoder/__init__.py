"""Trains and serves gpucast's language-model encoder."""


class EncoderError(Exception):
    """A fault of the input or the set-up, with a message for the user."""

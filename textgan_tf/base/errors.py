"""The exception that commands report as one line, without a traceback."""


class UserError(ValueError):
    """Invalid input or settings. The message is one line with the cause and the remedy."""

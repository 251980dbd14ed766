"""The error for input that the user can fix."""


class UserError(ValueError):
    """One or two lines naming the cause and the remedy. Commands print it and exit with 2."""

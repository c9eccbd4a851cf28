"""The one error that users are meant to see."""


class UserError(ValueError):
    """The user's input or config is wrong. The message names the cause and, if known, the fix."""

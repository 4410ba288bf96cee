"""The error that the command line reports without a traceback."""


class UserError(Exception):
    """A mistake that the user can mend. The message names the file, the cause and the remedy."""

"""The errors that hdgist raises on purpose."""


class HDGistError(ValueError):
    """Something the user can put right. The message names the cause, and commands show it without a traceback."""


class ToolError(HDGistError):
    """A tool, or its schema, cannot be used."""


class RequestError(HDGistError):
    """A conversation, or an option of the request, cannot be used."""


class CheckpointError(HDGistError):
    """A model cannot be found, read or written."""

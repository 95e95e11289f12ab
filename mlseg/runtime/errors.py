"""The one exception that users see."""


class MlsegError(Exception):
    """Bad input or settings. The message is one line that names the file and the cause."""

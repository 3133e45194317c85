"""The one error that users are meant to see."""


class ReportgenError(Exception):
    """Wrong usage or unusable input. The message names the cause and stands without a traceback."""

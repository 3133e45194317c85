"""The one error that users are meant to see."""

MEMORY_ADVICE = "Try fewer --jobs, or a machine with more memory"


class ReportgenError(Exception):
    """Wrong usage or unusable input. The message names the cause and stands without a traceback."""

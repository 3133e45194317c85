"""The one error that users are meant to see."""

import traceback
from pathlib import Path

from reportgen.messages import Message, say, verbatim

MEMORY_ADVICE = "Try fewer --jobs, or a machine with more memory"


class ReportgenError(Exception):
    """Wrong usage or unusable input. The message names the cause and stands without a traceback."""

    @property
    def message(self) -> Message:
        """For an error that becomes a warning, and so is translated. Usage errors are plain English."""
        return verbatim(self.args[0] if self.args else "")


def cause_of(error: Exception) -> Message:
    """Why a file could not be read: the message that we raised, or the words of the system or a library."""
    if error.args and isinstance(error.args[0], Message):
        return error.args[0]
    if isinstance(error, OSError) and error.strerror:
        return verbatim(error.strerror)  # its full text holds the absolute path
    if isinstance(error, RecursionError):
        return say("it is nested too deeply")
    if isinstance(error, OverflowError):
        return say("it holds a number that is out of range")
    return verbatim(error)


def explained(error: Exception) -> str:
    """Any failure in a line, for the terminal."""
    if isinstance(error, ReportgenError):
        return str(error)
    if isinstance(error, MemoryError):
        return f"out of memory. {MEMORY_ADVICE}"
    if isinstance(error, OSError):
        return ": ".join(str(part) for part in (error.filename, error.strerror or error) if part)
    place = traceback.extract_tb(error.__traceback__)[-1]
    return f"a fault in reportgen, at {Path(place.filename).name}:{place.lineno}: {error!r}. Please report it"

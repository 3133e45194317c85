"""The one error that users are meant to see."""

import traceback
from pathlib import Path

from reportgen.messages import Message, verbatim

MEMORY_ADVICE = "Try fewer --jobs, or a machine with more memory"


class ReportgenError(Exception):
    """Wrong usage or unusable input. The message names the cause and stands without a traceback."""

    @property
    def message(self) -> Message:
        """For an error that becomes a warning, and so is translated. Usage errors are plain English."""
        return verbatim(self.args[0] if self.args else "")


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

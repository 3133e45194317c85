"""Quantities as people read them: a fitting unit and three significant digits."""

from collections.abc import Iterable, Sequence

from reportgen.messages import Message, say, verbatim

TIME_UNITS = ((1e6, "s"), (1e3, "ms"), (1.0, "µs"))
SIZE_UNITS = ((2.0**30, "GiB"), (2.0**20, "MiB"), (2.0**10, "KiB"), (1.0, "B"))


def duration(microseconds: float) -> str:
    return _scaled(microseconds, TIME_UNITS)


def duration_range(microseconds: Iterable[float]) -> Message:
    """From the least to the most, or one time if they read the same."""
    times = sorted(microseconds)
    least, most = duration(times[0]), duration(times[-1])
    return verbatim(least) if least == most else say("{least} to {most}", least=least, most=most)


def size(count_bytes: float) -> str:
    return _scaled(count_bytes, SIZE_UNITS)


def percent(fraction: float) -> str:
    return f"{fraction:.0%}" if abs(fraction) >= 0.0995 or fraction == 0 else f"{fraction:.1%}"


def _scaled(value: float, units: Sequence[tuple[float, str]]) -> str:
    # From 999.5 up, three digits round to the next unit.
    factor, unit = next((each for each in units if abs(value) >= 0.9995 * each[0]), units[-1])
    return f"{float(f'{value / factor:.3g}'):,g} {unit}"

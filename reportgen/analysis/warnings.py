"""What many ranks warn of is said once."""

import re
from collections import defaultdict
from collections.abc import Sequence

from reportgen.model.capture import Notice

MOST_NAMED = 3


def each_once(warnings: Sequence[Notice]) -> tuple[Notice, ...]:
    """Joins equal messages. Those that differ in their numbers alone are joined if there are many."""
    alike = defaultdict(list)
    for warning in dict.fromkeys(warnings):
        alike[warning.loss, re.sub(r"\d[\d,.]*", "", str(warning.message))].append(warning)
    joined = defaultdict(list)
    for (loss, form), group in alike.items():
        is_many = len({warning.path for warning in group}) > MOST_NAMED
        for warning in group:
            joined[loss, form if is_many else warning.message].append(warning)
    return tuple(map(_as_one, joined.values()))


def _as_one(group: list[Notice]) -> Notice:
    first = group[0]
    if not (others := tuple(dict.fromkeys(each.path for each in group if each.path != first.path))):
        return first
    named = ", ".join(others[:MOST_NAMED])
    if len(others) > MOST_NAMED:
        named += f" and {len(others) - MOST_NAMED:,} more"
    return Notice(first.path, f"{first.message}. Likewise {named}", others, first.loss)

"""What many ranks warn of is said once."""

from collections import defaultdict
from collections.abc import Hashable, Sequence

from reportgen.messages import Message, listed, say, verbatim
from reportgen.model.capture import Notice

MOST_NAMED = 3


def each_once(warnings: Sequence[Notice]) -> tuple[Notice, ...]:
    """Joins equal messages. Those that share a template are joined if there are many."""
    alike = defaultdict(list)
    for warning in dict.fromkeys(warnings):
        alike[warning.loss, _templates(verbatim(warning.message))].append(warning)
    joined = defaultdict(list)
    for (loss, templates), group in alike.items():
        is_many = len({warning.path for warning in group}) > MOST_NAMED
        for warning in group:
            joined[loss, templates if is_many else warning.message].append(warning)
    return tuple(map(_as_one, joined.values()))


def _templates(message: Message) -> Hashable:
    """Its own template and those of the messages within it, so that a `verbatim` name keeps warnings apart.

    Plain values may differ, and so may the numbers that name ranks and steps.
    """
    within = (value for name, value in message.values.items() if name != "numbers")
    return message.template, *(_templates(value) for value in within if isinstance(value, Message))


def _as_one(group: list[Notice]) -> Notice:
    first = group[0]
    if not (others := tuple(dict.fromkeys(each.path for each in group if each.path != first.path))):
        return first
    named = listed(others[:MOST_NAMED])
    if len(others) > MOST_NAMED:
        named = say("{some} and {count:,} more", some=named, count=len(others) - MOST_NAMED)
    message = say("{warning}. Likewise {paths}", warning=first.message, paths=named)
    return Notice(first.path, message, others, first.loss)

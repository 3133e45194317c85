"""What users read. A message holds its English template and its values, and gets a language when it is written."""

import gettext
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache, cached_property, total_ordering
from pathlib import Path
from typing import Any, Literal, get_args

from reportgen import spacing

Language = Literal["en", "zh"]
LANGUAGES: tuple[Language, ...] = get_args(Language)
ENGLISH: Language = "en"
TRANSLATED = tuple(language for language in LANGUAGES if language != ENGLISH)
LOCALES = Path(__file__).with_name("locale")
CAPITAL = "capital"

_language: ContextVar[Language] = ContextVar("language", default=ENGLISH)


@total_ordering
class Message:
    """`str` gives it in the language that is being written. It is no `str` itself, so no code can read it."""

    # Not a dataclass: msgspec would write out its fields, and never call the hooks that save and cache it.
    def __init__(
        self,
        template: str,
        values: Mapping[str, Any] | None = None,
        plural: str | None = None,
        context: str | None = None,
    ) -> None:
        self.template = template
        self.values = values or {}
        self.plural = plural  # the template unless the value `count` is 1
        self.context = context

    def to(self, language: Language) -> str:
        with speaking(language):
            return str(self)

    @cached_property
    def english(self) -> str:
        return self.to(ENGLISH)

    def __str__(self) -> str:
        words = catalogue()
        if self.plural:
            template = words.ngettext(self.template, self.plural, self.values["count"])
        elif self.context:
            template = words.pgettext(self.context, self.template)
        else:
            template = words.gettext(self.template)
        return spacing.space_values(with_marked_values(template).format_map(self.values))

    def __format__(self, spec: str) -> str:
        text = str(self)
        return text[:1].upper() + text[1:] if spec == CAPITAL else format(text, spec)

    def __repr__(self) -> str:
        return f"Message({self.english!r})"

    def __bool__(self) -> bool:
        return bool(self.english)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Message) and self.english == other.english

    def __lt__(self, other: object) -> bool:
        return self.english < other.english if isinstance(other, Message) else NotImplemented

    def __hash__(self) -> int:
        return hash(self.english)


class Written(Message):
    """Text that no catalogue holds. Its template is the English, and its values are the other languages."""

    def __str__(self) -> str:
        return str(self.values.get(_language.get(), self.template))


def say(template: str, /, **values: object) -> Message:
    """A whole sentence or label, as in `say("Rank {rank} is a straggler.", rank=5)`. Values may be messages."""
    return Message(template, values)


def say_plural(one: str, many: str, count: int, /, **values: object) -> Message:
    """The form that fits the count, which the templates may show as `{count}`."""
    return Message(one, {"count": int(count), **values}, plural=many)


def say_as(context: str, template: str, /, **values: object) -> Message:
    """For English words that have several translations, such as "Free"."""
    return Message(template, values, context=context)


def verbatim(text: object) -> Message:
    """The same in every language: a name from a capture, a flag, or the words of the operating system."""
    return text if isinstance(text, Message) else Written(str(text))


NOTHING = verbatim("")


def capitalized(message: Message) -> Message:
    return Message(f"{{text:{CAPITAL}}}", {"text": message})


def sentences(*parts: Message | None) -> Message:
    """Whole sentences, one after another. Empty ones are left out."""
    return _joined([*filter(None, parts)], lambda a, b: say("{sentence} {next}", sentence=a, next=b))


def clauses(*parts: Message) -> Message:
    """Statements that each stand alone, such as a fault and its remedy, with semicolons between them."""
    return _joined(parts, lambda a, b: say("{clause}; {next}", clause=a, next=b))


def listed(items: Iterable[object]) -> Message:
    """Names or short phrases, with commas between them."""
    return _joined([*map(verbatim, items)], lambda a, b: say("{item}, {next}", item=a, next=b))


def _joined(parts: Sequence[Message], join: Callable[[Message, Message], Message]) -> Message:
    if len(parts) < 2:
        return parts[0] if parts else NOTHING
    return join(_joined(parts[: len(parts) // 2], join), _joined(parts[len(parts) // 2 :], join))


@contextmanager
def speaking(language: Language) -> Iterator[None]:
    """Within this, messages and templates are written in the language."""
    token = _language.set(language)
    try:
        yield
    finally:
        _language.reset(token)


def with_marked_values(template: str) -> str:
    """Ready for `spacing.space_values`, where the language that is being written needs that."""
    return spacing.mark_values(template) if _language.get() == "zh" else template


def catalogue() -> gettext.NullTranslations:
    """That of the language that is being written."""
    return _catalogue_of(_language.get())


@cache
def _catalogue_of(language: Language) -> gettext.NullTranslations:
    return (
        gettext.NullTranslations()
        if language == ENGLISH
        else gettext.translation("reportgen", LOCALES, [language])
    )


def packed(message: object) -> dict[str, Any]:
    """A message as plain data, for what is kept between builds of one release. `unpacked` undoes it."""
    if not isinstance(message, Message):
        return message.item()  # type: ignore[attr-defined,no-any-return]  # a NumPy number among the values
    fields = (isinstance(message, Written), message.template, message.values, message.plural, message.context)
    return {"$message": fields}


def unpacked(data: Any) -> Any:
    """The data, with every packed message within it restored."""
    if isinstance(data, list):
        return list(map(unpacked, data))
    if not isinstance(data, dict):
        return data
    if "$message" in data:
        is_written, *fields = unpacked(data["$message"])
        return (Written if is_written else Message)(*fields)
    return {key: unpacked(value) for key, value in data.items()}

"""Messages as they are saved: English in the field, and each other language beside it, under that language's key."""

from typing import Any, TypeVar

import msgspec
import pandas as pd

from reportgen.messages import TRANSLATED, Message, Written

Value = TypeVar("Value")


def as_saved(value: object) -> Any:
    """Plain JSON of a Struct. An object whose `title` is a message gains `"zh": {"title": ...}`."""
    return _with_translations(msgspec.to_builtins(value, enc_hook=_marked))


def _marked(message: Message) -> dict[str, Any]:
    return {"$english": message.english, **{language: message.to(language) for language in TRANSLATED}}


def _is_marked(value: object) -> bool:
    return isinstance(value, dict) and "$english" in value and len(value) == 1 + len(TRANSLATED)


def _with_translations(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return list(map(_with_translations, value))
    if not isinstance(value, dict):
        return value
    if _is_marked(value):
        return value["$english"]
    translations: dict[str, dict[str, Any]] = {}
    for key, field in value.items():
        for language in TRANSLATED:
            if _is_marked(field):
                translations.setdefault(language, {})[key] = field[language]
            elif isinstance(field, list | tuple) and any(map(_is_marked, field)):
                lines = [each[language] if _is_marked(each) else each for each in field]
                translations.setdefault(language, {})[key] = lines
    return {key: _with_translations(field) for key, field in value.items()} | translations


def from_saved(saved: object, kind: type[Value]) -> Value:
    """The Struct again. What was saved in English alone reads so in every language."""
    return msgspec.convert(_with_messages(saved), kind, dec_hook=_as_message)


def _as_message(_: type, value: object) -> Message:
    if not isinstance(value, str | Message):
        raise TypeError("Expected `str`")
    return Written(value) if isinstance(value, str) else value


def _with_messages(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_with_messages, value))
    if not isinstance(value, dict):
        return value
    translations = {
        language: value[language] for language in TRANSLATED if isinstance(value.get(language), dict)
    }
    return {
        key: _message(field, {language: own[key] for language, own in translations.items() if key in own})
        for key, field in value.items()
        if key not in translations
    }


def _message(english: Any, others: dict[str, Any]) -> Any:
    if others and isinstance(english, list):
        lines = zip(english, *msgspec.convert([*others.values()], list[list[str]]), strict=True)
        return [_message(line, dict(zip(others, rest, strict=True))) for line, *rest in lines]
    return Written(english, others) if others and isinstance(english, str) else _with_messages(english)


def table_as_saved(table: pd.DataFrame) -> pd.DataFrame:
    """A column of messages, such as `reason`, is saved in English, with `reason_zh` beside it."""
    others = {
        f"{name}_{language}": table[name]
        .map(lambda cell, to=language: _text(cell, to), "ignore")
        .astype("str")
        for name in _worded(table)
        for language in TRANSLATED
    }
    return in_english(table).assign(**others) if others else table


def table_from_saved(table: pd.DataFrame) -> pd.DataFrame:
    for name in list(table.columns):
        others = {each: table.pop(f"{name}_{each}") for each in TRANSLATED if f"{name}_{each}" in table}
        if others:
            rows = zip(table[name], *others.values(), strict=True)
            cells = [_message(english, dict(zip(others, rest, strict=True))) for english, *rest in rows]
            table[name] = pd.Series(cells, table.index, object)
    return table


def _worded(table: pd.DataFrame) -> list[str]:
    objects = [str(name) for name, dtype in table.dtypes.items() if pd.api.types.is_object_dtype(dtype)]
    return [name for name in objects if any(isinstance(cell, Message) for cell in table[name])]


def _text(cell: object, language: Any) -> object:
    return cell.to(language) if isinstance(cell, Message) else cell


def in_english(value: Value) -> Value:
    """The value with a plain English `str` for every message within it, which is what programs get."""
    plain: Any = value
    if isinstance(value, Message):
        plain = value.english
    elif isinstance(value, msgspec.Struct):
        plain = msgspec.structs.replace(value, **in_english(msgspec.structs.asdict(value)))
    elif isinstance(value, dict):
        plain = {key: in_english(each) for key, each in value.items()}
    elif isinstance(value, tuple):
        plain = tuple(map(in_english, value))
    elif isinstance(value, pd.DataFrame) and (names := _worded(value)):
        plain = value.assign(**{name: value[name].map(in_english).astype("str") for name in names})
    return plain  # type: ignore[no-any-return]

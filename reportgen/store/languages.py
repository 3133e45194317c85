"""Messages as they are saved: English in the field, and each other language beside it, under that language's key."""

from typing import Any, TypeVar

import msgspec
import pandas as pd

from reportgen.messages import TRANSLATED, Language, Message, Written

Value = TypeVar("Value")


def as_saved(value: object) -> Any:
    """Plain JSON of a Struct. An object whose `title` is a message gains `"zh": {"title": ...}`."""
    english = msgspec.to_builtins(value, enc_hook=in_english)
    others = msgspec.to_builtins(
        value, enc_hook=lambda message: {each: message.to(each) for each in TRANSLATED}
    )
    return _with_translations(english, others)


def _with_translations(english: Any, others: Any) -> Any:
    """The two trees differ only at messages, so nothing that a user wrote can pass for one."""
    if isinstance(english, list | tuple):
        return list(map(_with_translations, english, others))
    if not isinstance(english, dict):
        return english
    saved = {key: _with_translations(field, others[key]) for key, field in english.items()}
    if worded := [key for key, field in english.items() if _is_text(field) and field != others[key]]:
        saved |= {each: {key: _picked(others[key], each) for key in worded} for each in TRANSLATED}
    return saved


def _is_text(field: object) -> bool:
    return all(map(_is_text, field)) if isinstance(field, list | tuple) else isinstance(field, str)


def _picked(field: Any, language: Language) -> Any:
    if isinstance(field, list | tuple):
        return [_picked(line, language) for line in field]
    return field[language] if isinstance(field, dict) else field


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
    # A tag may be named `zh` too, but its value is text.
    translations = {each: value[each] for each in TRANSLATED if isinstance(value.get(each), dict)}
    return {
        key: _message(field, {language: own[key] for language, own in translations.items() if key in own})
        for key, field in value.items()
        if key not in translations
    }


def _message(english: Any, others: dict[Any, Any]) -> Any:
    if others and isinstance(english, str):
        return Written(english, msgspec.convert(others, dict[str, str]))
    if others and isinstance(english, list):
        columns = msgspec.convert([*others.values()], list[list[str]])
        if any(len(lines) != len(english) for lines in columns):
            raise ValueError("a translation has more or fewer lines than its English")
        return [
            _message(line, dict(zip(others, rest, strict=True)))
            for line, *rest in zip(english, *columns, strict=True)
        ]
    return _with_messages(english)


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
    texts = [name for name, dtype in table.dtypes.items() if pd.api.types.is_string_dtype(dtype)]
    for name in texts:
        if others := {each: table.pop(f"{name}_{each}") for each in TRANSLATED if f"{name}_{each}" in texts}:
            rows = zip(table[name], pd.DataFrame(others).to_dict("records"), strict=True)
            cells = [
                _message(english, {key: text for key, text in row.items() if pd.notna(text)})
                for english, row in rows
            ]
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

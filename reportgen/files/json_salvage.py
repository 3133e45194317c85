"""What is still whole in JSON that is cut off or invalid in places."""

import json
import re
from collections.abc import Callable
from typing import Any

import msgspec

INVALID = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)
DEEPEST_DAMAGE = 32
LONGEST_TOKEN = 32
# Keys are found by their form and not by pairing quotes, so one stray quote does not hide the rest.
MARK = re.compile(r'"([^"\\\n]{1,1000})"\s*:\s*|(?=\{)|([\]}])')
AFTER_SCALAR = re.compile(r"\s*[,\]}]|\s*\n")
SCANNER = json.JSONDecoder()


def by_byte(data: bytes) -> str:
    """One character a byte, so that positions carry over."""
    return data.decode("latin-1")


def checked(data: bytes) -> bytes:
    """Raises unless it is UTF-8. A decoder skips keys that it does not know, and so would skip a garbled one."""
    if not data.isascii():
        data.decode()
    return data


def value_end(text: str, start: int) -> int | None:
    """Where the value at `start` ends, or None if it is invalid. Raises EOFError if the text ends first."""
    # An error counts the lines before it, which would make many errors in a long text quadratic.
    window = 1 << 11
    while True:
        part = text[start : start + window]
        try:
            return start + SCANNER.raw_decode(part)[1]
        except json.JSONDecodeError as error:
            if not error.msg.startswith("Unterminated") and error.pos < len(part) - LONGEST_TOKEN:
                return None
            if start + window >= len(text):
                raise EOFError from error
        except (ValueError, RecursionError):
            return None
        window *= 8


def salvage(data: bytes, decode: Callable[[bytes], Any] = msgspec.json.decode) -> dict[str, Any]:
    """An object's whole values, decoded. A damaged object or list in it keeps its whole members or objects."""
    text, root = by_byte(data), dict[str, Any]()
    inside: list[Any] = [root]
    position = 0
    while len(inside) < DEEPEST_DAMAGE and (mark := MARK.search(text, position)):
        key, closer, position = mark[1], mark[2], mark.end()
        in_list = isinstance(inside[-1], list)
        if closer:
            if len(inside) > 1 and (closer == "]") == in_list:
                inside.pop()
            continue
        if key is None and not in_list:
            if len(inside) > 1:
                inside.append({})  # its key is lost, and its end must not pass for its parent's
            position += 1
            continue
        if key is not None and in_list:
            inside.pop()
        parent = inside[-1]
        if found := _whole_value(data, text, position, decode):
            value, position = found
        elif text.startswith(("{", "["), position):
            value = {} if text[position] == "{" else []
            inside.append(value)
            position += 1
        else:
            continue
        if key is None:
            parent.append(value)
        else:
            parent.setdefault(data[mark.start(1) : mark.end(1)].decode(errors="replace"), value)
    return root


def _whole_value(
    data: bytes, text: str, start: int, decode: Callable[[bytes], Any]
) -> tuple[Any, int] | None:
    try:
        end = value_end(text, start)
        # A number that damage or the end of the file cuts short would pass for a smaller one.
        if end and (text[end - 1] in "]}" or AFTER_SCALAR.match(text, end)):
            return decode(checked(data[start:end])), end
    except (EOFError, *INVALID):
        pass
    return None

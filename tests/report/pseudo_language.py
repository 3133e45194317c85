"""A language that marks every message, and the rule that tells unmarked prose from names, units and code.

It writes the letters of a template in Cyrillic, and leaves its values alone. So any English word on a page did not
come from a template, even if it stands within a message, and even if the text was cut short.
"""

import gettext
import re
from collections import Counter
from functools import cache
from string import ascii_letters

import catalogues

CYRILLIC = "".join(chr(first + place) for first in (0x430, 0x410) for place in range(26))
MARKED = str.maketrans(ascii_letters, CYRILLIC)
SYNTAX = re.compile(r"(\{\{|\}\}|\{[^{}]*\}|%\(\w+\)[a-z]|<[^<>]*>|&\w+;)")
CODE = re.compile(r"<code>.*?</code>")
TOKEN = re.compile(r"[-#.]*\w+(?:(?:[-./=*]+|::)\w+)*", re.ASCII)
PLAIN_WORD = re.compile(r"[A-Za-z][a-z]+")


def marked(template):
    parts = SYNTAX.split(template)
    parts[::2] = [part.translate(MARKED) for part in parts[::2]]
    return "".join(parts)


class PseudoCatalogue(gettext.NullTranslations):
    def gettext(self, message):
        return marked(message)

    def ngettext(self, one, many, count):
        return marked(many)

    def pgettext(self, context, message):
        return marked(message)


def words_of(text):
    """The plain words. A token with a digit, an inner capital or inner punctuation is a number or code."""
    return {token.lower() for token in TOKEN.findall(text) if PLAIN_WORD.fullmatch(token)}


@cache
def english():
    """The words of our own messages, less those that the Chinese mostly keeps, such as "kernel", "dp" and "ms"."""
    used, kept = Counter(), Counter()
    for message in catalogues.read(catalogues.FILES[0]):
        source, chinese = (
            SYNTAX.sub(" ", CODE.sub(" ", text if isinstance(text, str) else text[-1]))
            for text in (message.id, message.string)
        )
        used.update(words_of(source))
        kept.update(words_of(source) & words_of(chinese))
    return {word for word, count in used.items() if 2 * kept[word] < count}


def prose_in(text, names):
    """The English words of the text that are not part of one of these names from a capture."""
    if not words_of(text) & english():
        return set()
    if text.endswith("…") and any(text[:-1] in name for name in names):
        return set()
    for name in sorted((name for name in names if name in text), key=len, reverse=True):
        text = re.sub(rf"(?<![A-Za-z]){re.escape(name)}(?![A-Za-z])", " ", text)
    return words_of(text) & english()

"""Text that stays text in Markdown."""

import re

# Inline markup, the openers of lists, and what makes an address or an emoji of a word.
ACTIVE = re.compile(r"""[!"#$&'*<=>@\[\\\]^_`{|}~]|^[-+:]|:(?! )|\.(?=[^\W\d])|(?<=\d)[.)](?= |\Z)""")
MENTION = re.compile(r"&#64;|&#35;(?=\d)")  # an escaped @name or #12
BLANKS = re.compile(r"[\s\x00-\x1f\x7f-\x9f]+")


def escape(text: object) -> str:
    """One line that reads as written in CommonMark, on GitHub and in Python-Markdown, in a table cell too."""
    # Dialects differ in what a backslash escapes; they all agree on character references.
    return ACTIVE.sub(lambda match: f"&#{ord(match[0])};", BLANKS.sub(" ", str(text)).strip())


def without_mentions(markdown: str) -> str:
    """Forges find mentions after decoding character references, so a zero-width space must break them."""
    return MENTION.sub(r"\g<0>&#8203;", markdown)

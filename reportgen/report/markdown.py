"""Text that stays text in Markdown."""

import re

ACTIVE = re.compile(
    r"""
    [!"#$&*<>@\[\\\]^`{|}~]
    | (?<![^\W_])[_'=] | [_'=](?![^\W_])  # within a word these are plain, and a chat shows references as they are
    | ^[-+:]  # the openers of lists
    | :(?=//|[\w+-]+:) | (?<=www)\.  # what makes an emoji or an address of a word
    """,
    re.VERBOSE | re.IGNORECASE,
)
LIST_NUMBER = re.compile(r"^(\d+)([.)])(?= |\Z)")
MENTION = re.compile(r"&#64;|&#35;(?=\d)")  # an escaped @name or #12
CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f]")
BLANKS = re.compile(r"[\s\x00-\x1f\x7f-\x9f]+")


def escape(text: object) -> str:
    """One line that reads as written in CommonMark, on GitHub and in Python-Markdown, in a table cell too."""
    # Dialects differ in what a backslash escapes; they all agree on character references.
    line = ACTIVE.sub(lambda match: f"&#{ord(match[0])};", BLANKS.sub(" ", str(text)).strip())
    return LIST_NUMBER.sub(lambda match: f"{match[1]}&#{ord(match[2])};", line)


def fenced(code: str) -> str:
    """A code block whose fence is longer than any within it, so that no name in the code can end it."""
    fence = "`" * max(3, *(len(run) + 1 for run in re.findall("`*", code)))
    lines = [CONTROLS.sub(" ", line) for line in code.splitlines() if line.strip()]
    return "\n".join((fence, *lines, fence))


def without_mentions(markdown: str) -> str:
    """Forges find mentions after decoding character references, so a zero-width space must break them."""
    return MENTION.sub(r"\g<0>&#8203;", markdown)

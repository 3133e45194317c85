"""Chinese puts a space beside Latin letters and digits, and none between its own characters.

A translation cannot know how its values begin and end, so the spaces beside them are settled once it is filled.
The values themselves stay as they are.
"""

import re

EDGE = "\uffff"  # a noncharacter, so no text holds it
PLACEHOLDER = re.compile(r"\{\w+[^{}]*\}|%\(\w+\)s")
GAP = re.compile(f"(?: ?{EDGE})+ ?")
HAN = "[\u4e00-\u9fff]"
LATIN = "[A-Za-z0-9%×]"
PUNCTUATION = "[，。、；：？！（）“”]"
TIGHT = re.compile(f"{HAN}{HAN}|{PUNCTUATION}.|.{PUNCTUATION}")
APART = re.compile(f"{HAN}{LATIN}|{LATIN}{HAN}")
AFTER_SENTENCE = re.compile(r"(。|[。：]</(?:b|strong)>)\s+")


def mark_values(template: str) -> str:
    return PLACEHOLDER.sub(rf"{EDGE}\g<0>{EDGE}", template)


def space_values(text: str) -> str:
    """The text of a filled template from `mark_values`, with the right spaces in place of the marks."""

    def space(gap: re.Match[str]) -> str:
        neighbours = text[: gap.start()][-1:] + text[gap.end() :][:1]
        if TIGHT.fullmatch(neighbours):
            return ""
        return " " if " " in gap[0] or APART.fullmatch(neighbours) else ""

    return GAP.sub(space, text)


def join_sentences(html: str) -> str:
    """A browser shows the line break between a template's sentences as a space, which Chinese does not have."""
    return AFTER_SENTENCE.sub(r"\1", html)

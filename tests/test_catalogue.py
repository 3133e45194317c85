"""Each catalogue translates every message of the source, and nothing else."""

import re

import pytest

import catalogues
from reportgen.messages import TRANSLATED

MARKUP = re.compile(r"\{\{|\}\}|%%|\{\w+[^{}]*\}|%\(\w+\)[a-z]|%|</?[a-z]+[^<>]*>")
"""Placeholders with their formats, HTML tags, and what would break the formatting if it stood alone."""


@pytest.fixture(scope="module")
def source():
    return {key_of(message) for message in catalogues.extracted() if message.id}


@pytest.fixture(scope="module", params=catalogues.FILES, ids=lambda path: path.parts[-3])
def catalogue(request):
    return [message for message in catalogues.read(request.param) if message.id]


def key_of(message):
    return message.context, message.id


def forms_of(text):
    return [text] if isinstance(text, str) else list(text)


def markup_of(text):
    found = MARKUP.findall(text)
    # A tag must be closed as often as it is opened; a value may be shown any number of times.
    tags = sorted(each for each in found if each.startswith("<"))
    return tags, {each.replace(":capital", "") for each in found} - set(tags)


def test_each_language_has_a_catalogue():
    assert [path.parts[-3] for path in catalogues.FILES] == sorted(TRANSLATED)


def test_every_message_is_translated(source, catalogue):
    translated = {key_of(each) for each in catalogue if all(forms_of(each.string)) and not each.fuzzy}
    assert source - translated == set()


def test_no_translation_is_left_over(source, catalogue):
    assert set(map(key_of, catalogue)) - source == set()


def test_translations_keep_the_placeholders_and_tags(catalogue):
    differing = [
        (message.id, text)
        for message in catalogue
        for text in forms_of(message.string)
        if text and markup_of(text) != markup_of(forms_of(message.id)[-1])
    ]
    assert differing == []


def test_no_message_points_at_code_beside_it(source):
    """Advice is also printed alone, in the terminal and in summaries."""
    pointing = re.compile(r"\b(code|snippet) (above|below)|\bthat code\b")
    assert [text for _, forms in source for text in forms_of(forms) if pointing.search(text)] == []

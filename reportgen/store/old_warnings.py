"""Earlier releases saved only a warning's words. Those words are fixed, and tell what it lost."""

import re
from typing import Any

from reportgen.model.capture import Loss

WORDS: dict[Loss, str] = {
    "steps": "left out|different steps",
    "section": "empty|not (be )?read|unlike other ranks",
    "events": "lost|cut off|damaged|incomplete",
}


def with_losses(warnings: list[dict[str, Any]]) -> list[dict[str, Any]]:
    return [{"loss": _loss_in(str(warning.get("message")))} | warning for warning in warnings]


def _loss_in(message: str) -> Loss | None:
    return next((loss for loss, words in WORDS.items() if re.search(words, message)), None)

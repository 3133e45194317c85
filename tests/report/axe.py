"""Runs axe-core, which `make test` installs."""

from pathlib import Path

import pytest

AXE = Path(__file__).parents[2] / ".venv/node_modules/axe-core/axe.min.js"
RUN = """async () => {
  await Promise.allSettled(document.getAnimations().map(transition => transition.finished));
  const {violations} = await axe.run({reporter: "no-passes", selectors: false, preload: false});
  return violations
    .filter(({impact}) => ["serious", "critical"].includes(impact))
    .map(({id, nodes}) => `${id}: ${nodes[0].html}`);
}"""


def violations(page):
    """What is serious or critical on a browser's page as it stands."""
    if not AXE.exists():
        pytest.skip("axe-core is not installed: `make test` installs it, with npm")
    # A script tag would be refused by the report's policy, which must stay as users get it.
    if not page.evaluate("'axe' in window"):
        page.evaluate(AXE.read_text(encoding="utf-8"))
    return page.evaluate(RUN)

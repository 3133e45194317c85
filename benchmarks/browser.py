"""The browser that the tests and the benchmarks drive."""

import shutil

from playwright.sync_api import Browser, Playwright

CHROMIUMS = ("chromium-headless-shell", "chromium", "chromium-browser", "google-chrome")
"""The first opens a page in half the time."""
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
"""Keeps Chromium off the network."""


def launch_chromium(playwright: Playwright) -> Browser:
    """The system's, or else Playwright's own."""
    system = next(filter(None, map(shutil.which, CHROMIUMS)), None)
    return playwright.chromium.launch(executable_path=system, args=QUIET)

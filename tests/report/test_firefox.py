import shutil

import pytest
from marionette_driver import Wait
from marionette_driver.marionette import Marionette

from tests.report.reader import FLAWS


@pytest.fixture
def firefox(tmp_path):
    if not (program := shutil.which("firefox-esr") or shutil.which("firefox")):
        pytest.skip("Firefox is not installed")
    offline = {"network.dns.disabled": True}
    log = str(tmp_path / "gecko.log")
    driver = Marionette(
        bin=program, headless=True, port=0, prefs=offline, workspace=str(tmp_path), gecko_log=log
    )
    try:
        driver.start_session()
        yield driver
    finally:
        driver.cleanup()


def test_every_page_of_the_demo_draws_in_firefox(firefox, demo):
    url = (demo / "index.html").as_uri()
    firefox.navigate(url)
    pages = firefox.execute_script("return [...document.querySelectorAll('.page')].map(page => page.id)")
    assert len(pages) > 10
    for page in pages:
        firefox.navigate(f"{url}#{page}")
        is_drawn = f"return document.documentElement.dataset.ready === '{page}'"
        Wait(firefox, 60).until(lambda driver, script=is_drawn: driver.execute_script(script), message=page)
        assert firefox.execute_script(f"return ({FLAWS})(document.getElementById('{page}'), '{page}')") == []

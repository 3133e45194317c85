import json
import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def samples():
    """The folder that holds the real captures (`data/`) and other tools' results (`expected/`)."""
    if not os.environ.get("REPORTGEN_SAMPLES"):
        pytest.skip("REPORTGEN_SAMPLES does not name the folder of real captures")
    return Path(os.environ["REPORTGEN_SAMPLES"]).resolve()


@pytest.fixture(scope="session")
def expected(samples):
    return lambda name: json.loads((samples / "expected" / name).read_text(encoding="utf-8"))

"""Names do not matter: the same findings and gains under other rank numbers, and in another order of files."""

from random import Random

import pytest

from benchmarks.accuracy.changes import differences, numbers_keeping_the_layout
from tests.laws.jobs import sample

pytestmark = pytest.mark.usefixtures("findings_only")


@pytest.mark.parametrize("name", ["deep pipeline", "slow rank 5", "slow link", "gpu, slow rank 2"])
def test_renumbered_ranks_give_the_same_findings(name):
    job, chance = sample(name), Random(name)
    numbers = {}
    while all(old == new for old, new in numbers.items()):
        numbers = numbers_keeping_the_layout(job, chance)
    assert list(differences(job.whole, job.renumbered(numbers), numbers)) == []


@pytest.mark.parametrize("name", ["stalled rank 1", "gpu, slow rank 2"])
def test_reordered_files_give_the_same_findings(name):
    job = sample(name)
    assert job.reordered(Random(name)).findings == job.whole.findings

"""Which of a run's inputs are simulated."""

from typing import NamedTuple

from reportgen.model.run import Run


class Provenance(NamedTuple):
    simulated: list[str]  # paths
    real: list[str]

    @property
    def is_mixed(self) -> bool:
        return bool(self.simulated and self.real)


def provenance(run: Run) -> Provenance:
    marks = {each.path: each.simulated for origins in (run.inputs, run.job_inputs) for each in origins}
    return Provenance([path for path in marks if marks[path]], [path for path in marks if not marks[path]])

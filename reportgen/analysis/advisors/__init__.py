"""Known causes of slow communication."""

from reportgen.analysis.advisors.alignment import byte_alignment
from reportgen.analysis.advisors.contention import bandwidth_contention
from reportgen.analysis.advisors.retransmission import retransmission
from reportgen.analysis.advisors.small_packets import small_packets
from reportgen.analysis.rules import Context, Rule, run_rules
from reportgen.model.job import Job
from reportgen.model.run import Result

RULES: tuple[Rule[Context], ...] = (small_packets, byte_alignment, bandwidth_contention, retransmission)


def analyse(job: Job) -> Result:
    return run_rules(RULES, Context(job.judged()))

"""What communication costs: time by group, bandwidth by transport, and traffic by link."""

from reportgen.analysis.communication import bandwidth, times
from reportgen.model.job import Job
from reportgen.model.run import Result
from reportgen.model.tables import assembled, results


def analyse(job: Job) -> Result:
    tables = {
        results.GROUPS: times.groups(job),
        results.GROUP_TIMES: times.group_times(job),
        results.BANDWIDTH: bandwidth.by_transport(job),
        results.PACKETS: bandwidth.packets(job),
        results.BUS_BANDWIDTH: bandwidth.bus_bandwidth(job),
        results.LINKS: job[assembled.LINKS],
    }
    return Result(tables=tables)

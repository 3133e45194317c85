"""Numbers for the captures that record no rank."""

from collections.abc import Sequence

import msgspec

from reportgen.assemble.other_jobs import ran_at_once
from reportgen.model.capture import Notice
from reportgen.model.digest import Digest


def numbered_ranks(digests: Sequence[Digest]) -> tuple[list[Digest], list[Notice]]:
    """Gives captures that record no rank the lowest free numbers, in order of host and device."""
    known = [digest for digest in digests if digest.origin.rank is not None]
    unknown = [digest for digest in digests if digest.origin.rank is None]
    unknown.sort(key=lambda d: (d.origin.host or "", d.origin.device or 0, d.origin.path))
    taken = {digest.origin.rank for digest in known}
    free = (rank for rank in range(len(digests)) if rank not in taken)
    notices = []
    firsts: dict[object, dict[int, Digest]] = {}  # by device, the first capture of each rank on it
    for digest in unknown:
        origin = digest.origin
        device = (origin.host, origin.device) if origin.host and origin.device is not None else id(digest)
        # Processes that each see only their own GPU all call it device 0.
        on_device = firsts.setdefault(device, {})
        is_new = not on_device or any(ran_at_once(first, digest) for first in on_device.values())
        rank = next(free) if is_new else min(on_device)
        on_device.setdefault(rank, digest)
        known.append(msgspec.structs.replace(digest, origin=msgspec.structs.replace(origin, rank=rank)))
        notices.append(Notice(origin.path, f"records no rank; numbered {rank} by its host and device"))
    return known, notices

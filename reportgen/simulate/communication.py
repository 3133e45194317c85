"""The profiler's two communication summaries, nested by step, section and operator as in its JSON."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from reportgen.simulate.events import wait_ns
from reportgen.simulate.network import Traffic
from reportgen.simulate.recording import CommunicationRun, Recording

Document = dict[str, Any]

TOTAL = "Total Op Info"
_LARGE_PACKET_BYTES = {"HCCS": 32_000_000, "RDMA": 500_000}
_ON_CHIP_BYTES_PER_NS = 600
_PICKS = {"top1": 0, "bottom1": -1, "bottom2": -2, "bottom3": -3}


def operator_summary(recording: Recording) -> Document:
    """The times and bandwidths of each operator."""
    document: Document = {}
    for (step, section), runs in _sections(recording).items():
        entries = {f"{run.name}@{run.group.hash}": _operator([run], run.start_ns) for run in runs}
        document.setdefault(step, {})[section] = entries | ({TOTAL: _operator(runs)} if runs else {})
    return document


def link_summary(recording: Recording) -> Document:
    """The traffic of each link, by kind of operator and group."""
    document: Document = {}
    for (step, section), runs in _sections(recording).items():
        entries: defaultdict[str, Document] = defaultdict(dict)
        for (kind, group, link, transport), uses in _link_uses(runs).items():
            uses.sort(key=lambda use: use[1] / use[0])
            for pick, index in (_PICKS | {"middle": len(uses) // 2}).items():
                if index >= -len(uses):
                    size_bytes, duration_ns, name = uses[index]
                    cell = {"Transport Type": transport, **_rate(size_bytes, duration_ns), "Op Name": name}
                    entries[f"{kind}-{pick}@{group}"][link] = cell
            total = _rate(sum(use[0] for use in uses), sum(use[1] for use in uses))
            entries[f"{kind}-total@{group}"][link] = {"Transport Type": transport, **total}
        document.setdefault(step, {})[section] = dict(entries)
    return document


def _sections(recording: Recording) -> dict[tuple[str, str], list[CommunicationRun]]:
    sections: dict[tuple[str, str], list[CommunicationRun]] = {
        (f"step{step}", section): [] for step, _, _ in recording.steps for section in ("p2p", "collective")
    }
    for run in recording.communication:
        sections[f"step{run.step}", "p2p" if run.message.toward else "collective"].append(run)
    return sections


def _link_uses(runs: list[CommunicationRun]) -> dict[tuple[str, str, str, str], list[tuple[int, int, str]]]:
    """The bytes, time and operator of each use, by kind, group, link and transport."""
    uses = defaultdict(list)
    for run in runs:
        # The profiler really does shorten this one name.
        kind = "reduce" if run.message.kind == "reduceScatter" else run.message.kind.lower()
        group, src = run.group.hash, run.group.position
        copied = run.sent[0][0].packet_bytes if run.sent else 8
        copy_ns = 1000 + copied // _ON_CHIP_BYTES_PER_NS
        uses[kind, group, f"{src}-{src}", "LOCAL"].append((copied, copy_ns, run.name))
        for sent, duration_ns in run.sent:
            link = f"{src}-{sent.dst}"
            uses[kind, group, link, sent.transport].append((sent.size_bytes, duration_ns, run.name))
    return uses


def _operator(runs: list[CommunicationRun], start_ns: int | None = None) -> Document:
    elapse = transit = wait = 0
    sent: dict[str, list[tuple[Traffic, int]]] = {"RDMA": [], "HCCS": []}
    for run in runs:
        elapse += run.end_ns - run.start_ns
        transit += run.transit_ns
        wait += wait_ns(run)
        for use in run.sent:
            sent[use[0].transport].append(use)
    wait_ratio = round(wait / (wait + transit), 4) if wait else 0
    times = {} if start_ns is None else {"Start Timestamp(us)": start_ns / 1000}
    times |= {
        "Elapse Time(ms)": elapse / 1e6,
        "Transit Time(ms)": transit / 1e6,
        "Wait Time(ms)": wait / 1e6,
        "Synchronization Time(ms)": wait / 1e6,
        "Idle Time(ms)": (elapse - transit - wait) / 1e6,
        "Wait Time Ratio": wait_ratio,
        "Synchronization Time Ratio": wait_ratio,
    }
    hccs, unused = _bandwidth(sent["HCCS"]), _bandwidth([])
    sdma = hccs | {"Large Packet Ratio": 0, "Size Distribution": {}}
    transports = {"RDMA": _bandwidth(sent["RDMA"]), "HCCS": hccs, "PCIE": unused, "SDMA": sdma, "SIO": unused}
    return {"Communication Time Info": times, "Communication Bandwidth Info": transports}


def _bandwidth(uses: Iterable[tuple[Traffic, int]]) -> Document:
    size_bytes = total_ns = packets = large = 0
    sizes: dict[int, tuple[int, int]] = {}
    for sent, duration_ns in uses:
        size_bytes += sent.size_bytes
        total_ns += duration_ns
        packets += sent.packets
        large += sent.packets * (sent.packet_bytes > _LARGE_PACKET_BYTES[sent.transport])
        count, so_far_ns = sizes.get(sent.packet_bytes, (0, 0))
        sizes[sent.packet_bytes] = count + sent.packets, so_far_ns + duration_ns
    block = _rate(size_bytes, total_ns)
    block["Large Packet Ratio"] = round(large / packets, 4) if large else 0
    block["Size Distribution"] = {str(size / 1e6): (count, ns / 1e6) for size, (count, ns) in sizes.items()}
    return block


def _rate(size_bytes: int, duration_ns: int) -> Document:
    return {
        "Transit Size(MB)": size_bytes / 1e6,
        "Transit Time(ms)": duration_ns / 1e6,
        "Bandwidth(GB/s)": round(size_bytes / duration_ns, 4) if duration_ns else 0,
    }

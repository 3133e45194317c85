"""Raw step traces of a simulated graph job whose data loader stalls now and then."""

import json
import struct
from collections.abc import Iterator
from pathlib import Path

import numpy as np

DEVICES = 2
ITERATIONS = 60
STALL_EVERY = 20
SLOW_ALL_REDUCE = 33
TICKS_PER_US = 100
FIRST_TICK = 5_000_000_000
RECORD = struct.Struct("<BBH4xQQQHHH2x")


def write_iterations(folder: Path, seed: int) -> None:
    for number in range(DEVICES):
        device = folder / "PROF_simulated" / f"device_{number}"
        (device / "data").mkdir(parents=True, exist_ok=True)
        records = (
            RECORD.pack(1, 10, RECORD.size, FIRST_TICK + round(at_us * TICKS_PER_US), index, 1, 2, 0, tag)
            for index, tag, at_us in _markers(np.random.default_rng([seed, number]))
        )
        (device / "data" / f"ts_track.data.{number}.slice_0").write_bytes(b"".join(records))
        info = {
            "simulated": True,
            "hostname": "simulated",
            "platform_version": "5",
            "DeviceInfo": [{"hwts_frequency": str(TICKS_PER_US)}],
        }
        descriptions = {
            "info.json": json.dumps(info),
            "start_info": json.dumps({"collectionTimeBegin": "1735689600000000", "clockMonotonicRaw": "0"}),
            "dev_start.log": f"cntvct: {FIRST_TICK}\n",
            "host_start.log": "[Host]\nclock_monotonic_raw: 0\n",
        }
        for name, text in descriptions.items():
            (device / f"{name}.{number}").write_text(text, encoding="utf-8")


def _markers(random: np.random.Generator) -> Iterator[tuple[int, int, float]]:
    """Each marker's iteration, tag and time, for one model that loops on the device."""
    now_us = 0.0
    yield 1, 0, now_us
    for index in range(1, ITERATIONS + 1):
        fetch_us = 20_000 if index % STALL_EVERY == 10 else 1_000
        reduce_us = 30_000 if index == SLOW_ALL_REDUCE else 9_000
        gaps_us = {20_000: 20, 20_001: fetch_us, 2: 30, 3: 42_000, 10_000: 40, 10_001: reduce_us, 4: 3_000}
        for tag, gap_us in gaps_us.items():
            now_us += gap_us * random.normal(1, 0.01)
            yield index, tag, now_us
    yield ITERATIONS, 1, now_us + 10

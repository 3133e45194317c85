"""Writes a simulated job as one Ascend PyTorch Profiler folder for each rank."""

import shutil
import sqlite3
from datetime import UTC, datetime
from pathlib import Path

import msgspec

from reportgen.errors import ReportgenError
from reportgen.simulate.communication import Document
from reportgen.simulate.database import write_databases
from reportgen.simulate.engine import Simulation, simulate
from reportgen.simulate.job import Job
from reportgen.simulate.recording import Recording
from reportgen.simulate.text import write_text


def write_captures(job: Job, folder: str | Path) -> Simulation:
    """Simulate a job, write its captures into a new or empty folder, and return the simulation."""
    folder = Path(folder)
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise ReportgenError(f"{folder} is not an empty folder. Choose a new one for the captures.")
    simulation = simulate(job)
    try:
        for rank in sorted(set(range(job.world_size)) - set(job.missing_ranks)):
            _write_rank(Recording(simulation, rank), folder)
    except BaseException as error:
        for written in folder.glob(
            "*_ascend_pt"
        ):  # some of the ranks would pass for a job that lost the rest
            shutil.rmtree(written, ignore_errors=True)
        if isinstance(error, OSError | sqlite3.Error):
            cause = getattr(error, "strerror", error)
            raise ReportgenError(f"Cannot write captures to {folder}: {cause}.") from error
        raise
    return simulation


def _write_rank(recording: Recording, folder: Path) -> None:
    began = datetime.fromtimestamp(recording.steps[0][1] / 1e9, UTC)
    stamp = began.strftime("%Y%m%d%H%M%S%f")[:-3]
    root = folder / f"{recording.host_name}_{recording.pid}_{stamp}_ascend_pt"
    output = root / "ASCEND_PROFILER_OUTPUT"
    output.mkdir(parents=True)
    metadata = _metadata(recording)
    (root / f"profiler_info_{recording.rank}.json").write_bytes(msgspec.json.encode(_info(recording)))
    (root / "profiler_metadata.json").write_bytes(msgspec.json.encode(metadata))
    if recording.job.form == "db":
        write_databases(recording, metadata, output)
    else:
        write_text(recording, output)


def _info(recording: Recording) -> Document:
    job = recording.job
    return {
        "config": {
            "common_config": {
                "activities": ["ProfilerActivity.CPU", "ProfilerActivity.NPU"],
                "schedule": {"wait": 0, "active": job.steps, "warmup": 1, "repeat": 1, "skip_first": 0},
                "record_shapes": True,
                "profile_memory": job.detail != "summary",
            },
            "experimental_config": {
                "_profiler_level": "Level1",
                "_aic_metrics": "ACL_AICORE_PIPE_UTILIZATION",
                "_export_type": [job.form],
            },
        },
        "end_info": {"collectionTimeEnd": recording.steps[-1][2]},
        "rank_id": recording.rank,
    }


def _metadata(recording: Recording) -> Document:
    job = recording.job
    return {
        "simulated": True,
        "distributed_args": {
            "tensor_model_parallel_size": job.tp,
            "pipeline_model_parallel_size": job.pp,
            "data_parallel_size": job.dp,
            "context_parallel_size": 1,
            "expert_model_parallel_size": 1,
            "sequence_parallel": False,
            "rank": recording.rank,
            "world_size": job.world_size,
        },
        "parallel_group_info": {
            group.id: {"group_name": role, "group_rank": group.position, "global_ranks": list(group.ranks)}
            for role, group in recording.groups.items()
        },
    }

"""Small PyTorch training jobs on CPU, one for each way of sharing a model between ranks."""

from collections.abc import Callable

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed import pipelining
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module

WIDTH, ROWS, BLOCKS = 384, 384, 4
CHUNKS = 2
"""Pipeline stages on each rank of an interleaved schedule."""

Train = Callable[[torch.Tensor], object]
"""Runs the forward and backward passes of one batch."""


def blocks(count: int) -> nn.Sequential:
    return nn.Sequential(
        *(nn.Sequential(nn.Linear(WIDTH, WIDTH), nn.GELU(), nn.Linear(WIDTH, WIDTH)) for _ in range(count))
    )


def microbatches(world: int) -> int:
    """An interleaved schedule needs a multiple of the ranks."""
    return 2 * world


def distribute(framework: str, model: nn.Sequential) -> Train:
    world = dist.get_world_size()
    if framework == "ddp":
        model = nn.parallel.DistributedDataParallel(model, bucket_cap_mb=1)
    elif framework == "fsdp":
        mesh = init_device_mesh("cpu", (world,), mesh_dim_names=("dp_shard",))
        for part in (*model, model):
            fully_shard(part, mesh=mesh)
    elif framework == "tp":
        mesh = init_device_mesh("cpu", (world,), mesh_dim_names=("tp",))
        for block in model:
            parallelize_module(block, mesh, {"0": ColwiseParallel(), "2": RowwiseParallel()})
    else:
        return pipeline(framework, model, microbatches(world))
    return lambda batch: model(batch).mean().backward()


def pipeline(framework: str, model: nn.Sequential, micro_batches: int) -> Train:
    rank, world, cpu = dist.get_rank(), dist.get_world_size(), torch.device("cpu")
    options = {"n_microbatches": micro_batches, "loss_fn": nn.functional.mse_loss}
    if framework == "interleaved":
        size = -(-len(model) // CHUNKS)
        stages = [
            pipelining.PipelineStage(
                model[chunk * size : (chunk + 1) * size], chunk * world + rank, CHUNKS * world, cpu
            )
            for chunk in range(CHUNKS)
        ]
        schedule = pipelining.ScheduleInterleaved1F1B(stages, **options)
    else:
        kind = pipelining.ScheduleGPipe if framework == "gpipe" else pipelining.Schedule1F1B
        schedule = kind(pipelining.PipelineStage(model, rank, world, cpu), **options)
    if rank == 0:
        return schedule.step
    return lambda batch: schedule.step(target=batch if rank == world - 1 else None)

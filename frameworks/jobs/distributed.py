"""DDP or FSDP2, with a straggler on rank 1."""

import itertools
import os
import signal
import sys

import torch
from parts import BATCH, STEPS, WIDTH, loss_of, new_model

variant = sys.argv[1]
torch.distributed.init_process_group("gloo")
rank, model = torch.distributed.get_rank(), new_model()
if variant == "fsdp":
    from torch.distributed.fsdp import fully_shard

    fully_shard(model, mesh=torch.distributed.init_device_mesh("cpu", (2,)))
else:
    model = torch.nn.parallel.DistributedDataParallel(model)
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
inputs = torch.randn(BATCH * (32 if rank == 1 else 1), WIDTH)

for step in itertools.count() if variant == "endless" else range(STEPS):
    if variant == "dies" and (rank, step) == (1, 24):
        os.kill(os.getpid(), signal.SIGKILL)
    loss_of(model(inputs)).backward()
    optimizer.step()
    optimizer.zero_grad()
torch.distributed.destroy_process_group()

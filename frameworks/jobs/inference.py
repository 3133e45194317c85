"""A loop with no optimizer, and a slow loader."""

import torch
from parts import new_model, slow_loader

model = new_model()


@torch.no_grad()
def answer(batch):
    return model(batch["inputs"])


for batch in slow_loader():
    answer(batch)

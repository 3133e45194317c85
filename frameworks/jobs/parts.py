"""A tiny model and its data. No job here knows of reportgen or of a profiler."""

import time

import torch

WIDTH, BATCH, STEPS = 256, 64, 30
torch.manual_seed(0)
torch.set_num_threads(1)


def new_model():
    return torch.nn.Sequential(
        *(each for _ in range(4) for each in (torch.nn.Linear(WIDTH, WIDTH), torch.nn.ReLU()))
    )


def loss_of(outputs):
    return (outputs - 1).square().mean()


class SlowData(torch.utils.data.Dataset):
    """Each sample comes from slow storage."""

    def __init__(self, batches=STEPS):
        self.samples = torch.randn(batches * BATCH, WIDTH)

    def __len__(self):
        return len(self.samples)

    def __getitem__(self, index):
        time.sleep(0.0002)
        return {"inputs": self.samples[index]}


def slow_loader(batches=STEPS):
    return torch.utils.data.DataLoader(SlowData(batches), batch_size=BATCH)

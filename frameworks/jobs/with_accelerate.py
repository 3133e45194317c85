"""Accelerate, with anomaly detection left on."""

import torch
from accelerate import Accelerator
from parts import BATCH, STEPS, WIDTH, loss_of, new_model

torch.autograd.set_detect_anomaly(True)
accelerator, model = Accelerator(cpu=True), new_model()
model, optimizer = accelerator.prepare(model, torch.optim.SGD(model.parameters(), lr=0.01))
inputs = torch.randn(BATCH, WIDTH)
for _ in range(STEPS):
    accelerator.backward(loss_of(model(inputs)))
    optimizer.step()
    optimizer.zero_grad()

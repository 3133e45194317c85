"""A plain loop with a slow loader, or the variant that its argument names."""

import sys

import torch
from parts import STEPS, loss_of, new_model, slow_loader

variant = "".join(sys.argv[1:])
model = new_model()
optimizers = [torch.optim.AdamW(model.parameters())]
if variant == "two-optimizers":
    weights, biases = ([each for each in model.parameters() if each.ndim == ndim] for ndim in (2, 1))
    optimizers = [torch.optim.SGD(weights, lr=0.01), torch.optim.AdamW(biases)]
updates = [each.step for each in optimizers]
if variant == "compiled":
    model = torch.compile(model, backend="aot_eager")
    updates = [torch.compile(each, backend="eager") for each in updates]
scaler = torch.amp.GradScaler("cpu", enabled=variant == "scaler")

for step, batch in enumerate(slow_loader(3 if variant == "short" else STEPS)):
    if variant == "profiler" and step == 22:
        with torch.profiler.profile() as profiler:
            model(batch["inputs"])
        assert len(profiler.events())
    loss = loss_of(model(batch["inputs"]))
    if variant == "crash" and step == 24:
        raise RuntimeError("planted crash")
    scaler.scale(loss * (torch.inf if variant == "scaler" and step == 1 else 1)).backward()
    if variant == "scaler":
        scaler.step(optimizers[0])
        scaler.update()
    else:
        for update in updates:
            update()
    model.zero_grad()
    print("loss", loss.item())

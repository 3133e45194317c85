"""Two ranks under Lightning's own launcher, which sets no RANK, with a slow loader."""

import lightning
import torch
from parts import STEPS, loss_of, new_model, slow_loader


class Model(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layers = new_model()

    def training_step(self, batch):
        return loss_of(self.layers(batch["inputs"]))

    def configure_optimizers(self):
        return torch.optim.AdamW(self.parameters())


quiet = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
trainer = lightning.Trainer(accelerator="cpu", devices=2, strategy="ddp", max_steps=STEPS, **quiet)
trainer.fit(Model(), slow_loader(2 * STEPS))

"""Hugging Face's Trainer, with two batches in a step and a slow loader."""

import torch
from parts import BATCH, STEPS, SlowData, loss_of, new_model
from transformers import Trainer, TrainingArguments


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = new_model()

    def forward(self, inputs):
        return {"loss": loss_of(self.layers(inputs.repeat(8, 1)))}


SETTINGS = {
    "per_device_train_batch_size": BATCH,
    "gradient_accumulation_steps": 2,
    "max_steps": STEPS,
    "use_cpu": True,
    "save_strategy": "no",
    "report_to": [],
    "disable_tqdm": True,
}
args = TrainingArguments(**SETTINGS)
Trainer(Model(), args, train_dataset=SlowData(2 * STEPS)).train()

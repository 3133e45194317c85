"""Runs every PyTorch snippet of the plan that can run on a CPU, and fails if one raises.

python -m benchmarks.accuracy.snippets
"""

import gc
import re
import sys
import warnings
from contextlib import redirect_stdout
from io import StringIO

import torch
from torch import nn

from benchmarks.accuracy.advice import every_advice, setup_of

NEEDS_A_DEVICE = re.compile(r"^unset |\.graph\(|\.tunable\.|pin_memory=True\)\nbuffer")
WIDTH = 8


def names_for(action: str, snippet: str) -> dict[str, object]:
    """What the owner's script would have defined."""
    model = nn.Linear(WIDTH, WIDTH)
    rows, heads = torch.randn(4, WIDTH, requires_grad=True), torch.randn(2, 2, 4, WIDTH)
    labels = torch.zeros(4, dtype=torch.long)
    dataset = torch.utils.data.TensorDataset(rows.detach(), labels)
    tensors = ("hidden", "logits", "gate", "up", "values", "outputs")
    return {
        **dict.fromkeys(("model", "layer", "block"), model),
        **dict.fromkeys(tensors, rows),
        **dict.fromkeys(("query", "key", "value", "cos", "sin"), heads),
        **dict.fromkeys(("lr", "decay", "momentum", "eps"), 1e-3),
        "torch": torch,
        "gc": gc,
        "inputs": heads if action == "channels-last" else rows,
        "targets": labels,
        "weight": torch.ones(WIDTH),
        "width": WIDTH,
        "mask": rows > 0,
        "may_attend": torch.ones(4, 4, dtype=torch.bool).tril(),
        "blocks": [model],
        "batches": [rows],
        "dataset": dataset,
        "batch_size": 2,
        "loader": torch.utils.data.DataLoader(dataset),
        "optimizer": torch.optim.SGD(model.parameters()),
        "loss_fn": nn.functional.cross_entropy,
        "loss": rows.sum(),
        "total": torch.zeros(()),
        "step": 0,
        "numbers": [1, 2],
        "arguments": [0] if "cumsum" in snippet else [2, 2],
        "make_values": lambda: torch.empty(2).normal_(),
        "run_step": lambda batch: model(batch[0]),
        "apply_rotary_pos_emb": lambda query, key, cos, sin: (query * cos, key * sin),
    }


def main() -> None:
    setups = [setup_of("cpu", True), setup_of("cpu", False), setup_of("cpu", True, device_name="V100")]
    snippets = {advice.snippet: action for setup in setups for action, advice in every_advice(setup)}
    runnable = {snippet: action for snippet, action in snippets.items() if not NEEDS_A_DEVICE.search(snippet)}
    warnings.simplefilter("ignore")  # that there is no GPU
    failures = 0
    for snippet, action in runnable.items():
        try:
            with redirect_stdout(StringIO()):
                exec(snippet, names_for(action, snippet))
        except Exception as error:
            failures += 1
            print(f"{action} failed: {error!r}\n{snippet}\n")
    print(
        f"{len(runnable) - failures} of {len(runnable)} snippets ran. {len(snippets) - len(runnable)} need a device."
    )
    sys.exit(bool(failures))


if __name__ == "__main__":
    main()

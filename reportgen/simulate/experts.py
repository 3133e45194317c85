"""A simulated MindIE dump of decoding, before and after a simple rebalancing."""

from pathlib import Path

import msgspec
import numpy as np

from reportgen.model.experts import Ids, ModelConfig

LAYERS, EXPERTS, RANKS, SNAPSHOTS = 16, 64, 16, 12
TOKENS = 200_000  # in a layer, between snapshots


def write_experts(folder: Path, seed: int) -> None:
    random = np.random.default_rng(seed)
    popularity = random.lognormal(0, 0.7, (LAYERS, EXPERTS))
    in_order = np.tile(np.arange(EXPERTS), (LAYERS, 1)).reshape(LAYERS, RANKS, -1)
    # Each rank gets a spare slot for one of the hottest experts.
    hottest = np.argsort(-popularity, axis=1)[:, :RANKS]
    replicated = np.concatenate([np.argsort(popularity, axis=1), hottest], axis=1)
    dealt = replicated.reshape(LAYERS, -1, RANKS).transpose(0, 2, 1)
    for version, placement in {"unbalanced": in_order, "balanced": dealt}.items():
        drift = random.normal(0, 0.1, (SNAPSHOTS, LAYERS, EXPERTS)).cumsum(axis=0)
        weights = popularity * np.exp(drift)
        tokens = TOKENS * weights / weights.sum(axis=2, keepdims=True)
        copies = np.array([np.bincount(layer.ravel()) for layer in placement])
        by_slot = (tokens / copies)[:, np.arange(LAYERS)[:, None, None], placement]
        _write(folder / version, by_slot.astype(np.int64).cumsum(axis=0), placement)


def _write(folder: Path, counts: Ids, placement: Ids) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    config = ModelConfig(num_moe_layers=LAYERS, num_of_experts=EXPERTS, collection_Interval=8, simulated=True)
    (folder / "model_gen_config.json").write_bytes(msgspec.json.encode(config))
    layers = [
        {
            "layer_id": layer,
            "device_count": RANKS,
            "device_list": [{"device_id": rank, "device_expert": ids} for rank, ids in enumerate(ranks)],
        }
        for layer, ranks in enumerate(placement.tolist())
    ]
    deployment = {"moe_layer_count": LAYERS, "layer_list": layers}
    (folder / "decode_global_deployment.json").write_bytes(msgspec.json.encode(deployment))
    for rank in range(RANKS):
        np.savetxt(folder / f"decode_{rank}.csv", np.concatenate(counts[:, :, rank]), "%d", ",")

"""Copies and waits that hold the host back."""

import numpy as np

from reportgen import units
from reportgen.kernels.catalogue import data_file
from reportgen.messages import say, say_plural
from reportgen.plan.action import Action, Advice, Edit, Edits, Seen, Setup, without
from reportgen.plan.actions.frameworks import accelerate, trainer
from reportgen.plan.rank import Rank, Row
from reportgen.plan.replay import Mask

LARGE_BYTES = 1 << 16
"""A smaller copy carries a value and not a batch, and its cost is the wait."""
LARGE_US = 20
"""Stands in where a copy's size is not recorded."""


def _large_copies(rank: Rank) -> Mask:
    is_large = np.where(np.isnan(rank.bytes), rank.program.duration > LARGE_US, rank.bytes >= LARGE_BYTES)
    return rank.being(Row.UPLOAD, Row.DOWNLOAD) & is_large


def _pinned(rank: Rank) -> Edits:
    if not rank.has_host or rank.is_serving:
        return
    waits, large = rank.being(Row.WAIT_FOR_UPLOAD), _large_copies(rank)
    blocking = large & (rank.is_pageable | np.append(waits[1:], False))
    if not blocking.any():
        return
    gb_per_s = rank.device.pinned_gb_per_s or data_file("actions")["pin-memory"]["unknown_device_gb_per_s"]
    kept = np.fmin(rank.bytes / gb_per_s / 1e3 / rank.program.duration.clip(min=1e-3), 1)
    downloads = blocking & rank.being(Row.DOWNLOAD)
    is_downloading = rank.device_us(downloads) > rank.device_us(blocking) / 2
    yield Edit(
        seen=Seen(
            None,
            rank.device_us(blocking),
            rank.per_step(blocking),
            variant="download" if is_downloading else None,
        ),
        device={"passes": without(blocking & rank.is_pageable, kept)},
        host={"copy": without(np.append(False, blocking[:-1]))},
        waits_gone=waits,
    )


def _pin(seen: Seen, setup: Setup) -> Advice:
    upload = [
        "loader = torch.utils.data.DataLoader(dataset, batch_size=batch_size, pin_memory=True)",
        "for inputs, targets in loader:",
        f'    inputs = inputs.to("{setup.device}", non_blocking=True)',
        f'    targets = targets.to("{setup.device}", non_blocking=True)',
    ]
    download = [
        "buffer = torch.empty(outputs.shape, dtype=outputs.dtype, pin_memory=True)",
        "buffer.copy_(outputs, non_blocking=True)",
        f"torch.{setup.device}.current_stream().synchronize()",
    ]
    return Advice(
        say("Pin host memory, and copy without blocking"),
        say("The step waits for copies between the host and the device."),
        say_plural(
            "{count:,} pageable or blocking copy takes {time} per step.",
            "{count:,} pageable or blocking copies take {time} per step.",
            max(round(seen.number), 1),
            time=units.duration(seen.time_us),
        ),
        setup.snippet(*download)
        if seen.variant
        else setup.snippet(
            *upload,
            trainer=trainer("dataloader_pin_memory=True", 'accelerator_config={"non_blocking": True}'),
            accelerate=accelerate("dataloader_config=DataLoaderConfiguration(non_blocking=True)"),
        ),
        say("A copy to the host holds wrong values until the next synchronisation.")
        if seen.variant
        else say(
            "A tensor that comes from no loader needs .pin_memory() once, and must not change during its copy."
        ),
    )


def _without_waits(rank: Rank) -> Edits:
    if not rank.has_host or rank.on_cpu or rank.is_serving:
        return
    # A wait for a batch or a large result is that of its copy.
    after_large_copy = np.append(False, _large_copies(rank)[:-1])
    after_large_copy[1:] |= after_large_copy[:-1] & rank.program.waits[:-1]
    waits = rank.being(Row.WAIT_FOR_RESULT, Row.WAIT_FOR_SHAPE, Row.WAIT_FOR_UPLOAD) & ~after_large_copy
    waits &= rank.anomaly_share == 0
    if not waits.any():
        return
    firsts = waits & ~np.append(False, waits[:-1])  # one call of .item() can wait twice
    commonest = Row(int(np.bincount(rank.rows[firsts]).argmax()))
    variant = {Row.WAIT_FOR_SHAPE: "shape", Row.WAIT_FOR_UPLOAD: "upload"}.get(commonest)
    yield Edit(
        seen=Seen(number=rank.per_step(firsts), variant=variant),
        host={
            "sync": without(waits | np.append(False, waits[:-1])),
            "copy": without(waits | np.append(False, waits[:-1])),
        },
        waits_gone=waits,
    )


def _defer(seen: Seen, setup: Setup) -> Advice:
    logged = ["total += loss.detach()", "if step % 100 == 0:", "    print(total.item())"]
    gathered = ["results = [model(batch) for batch in batches]", "results = torch.cat(results).cpu()"]
    snippets = {
        None: logged if setup.is_training else gathered,
        "shape": ["kept = torch.where(mask, values, 0)", "mean = kept.sum() / mask.sum()"],
        "upload": [
            f'constant = torch.tensor(numbers, device="{setup.device}")',
            'model.register_buffer("constant", constant, persistent=False)',
        ],
    }
    cautions = {
        None: say("Keep values on the device, and call .item() or .cpu() only now and then."),
        "shape": say(
            "Boolean indexing and nonzero wait because their output's size depends on values. Mask instead."
        ),
        "upload": say(
            "Small tensors are copied to the device within the step. Make them once, outside the loop."
        ),
    }
    return Advice(
        say("Remove synchronisations from the loop"),
        say("The host waits for the device, and then the device waits for the host."),
        say_plural(
            "{count:,} synchronisation per step can be avoided. It empties the device's queue.",
            "{count:,} synchronisations per step can be avoided. Each empties the device's queue.",
            max(round(seen.number), 1),
        ),
        setup.snippet(*snippets[seen.variant]),
        cautions[seen.variant],
    )


PIN_MEMORY = Action("pin-memory", "#host?show=causes", _pinned, _pin)
REMOVE_SYNC = Action("remove-sync", "#host?show=causes", _without_waits, _defer)

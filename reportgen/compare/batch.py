"""Whether the batch changed. Only what both runs show is compared."""

from collections.abc import Iterable
from math import isclose

from reportgen.kernels.tensors import tensors_of
from reportgen.messages import Message, say
from reportgen.model.run import ChangedSetting, Run
from reportgen.model.tables import results

PADDING_SHARE = 0.1
"""Tokens that are inferred from shapes vary by this much with the lengths of the samples alone."""


def changes(base: Run, run: Run) -> tuple[ChangedSetting, ...]:
    loaded = _loader_batch(base), _loader_batch(run)
    convolved = _convolution_batch(base), _convolution_batch(run)
    sizes = {
        say("Batch size of the data loader"): loaded,
        say("Batch size of the convolutions"): (None, None) if convolved == loaded else convolved,
        say("Micro-batches per step"): (base.info.micro_batches, run.info.micro_batches),
        say("Tokens per step"): _tokens(base, run),
    }
    return tuple(
        ChangedSetting(name, f"{old:,}", f"{new:,}")
        for name, (old, new) in sizes.items()
        if old and new and old != new
    )


def caveats(changed: tuple[ChangedSetting, ...]) -> list[Message]:
    return [say("The batch has changed, so a step may not do the same work in both runs.")] if changed else []


def _loader_batch(run: Run) -> int | None:
    return _agreed(origin.recorded.loader.batch_size for origin in run.inputs if origin.recorded)


def _convolution_batch(run: Run) -> int | None:
    """Every layout of images starts with the batch. That does not hold for a matmul's or attention's input."""
    work = run[results.KERNEL_WORK]
    shapes = work["input_shapes"][work["family"] == "convolution"].dropna().unique()
    inputs = [tensors[0].shape for each in shapes if (tensors := tensors_of(each, None))]
    return _agreed(shape[0] for shape in inputs if len(shape) >= 4)


def _tokens(base: Run, run: Run) -> tuple[int | None, int | None]:
    """A serving engine's tokens are those of its main phase, and an inferred count may differ from a given one."""
    old, new = base.info, run.info
    tokens = old.tokens_per_step, new.tokens_per_step
    if old.phase or old.tokens_are_inferred != new.tokens_are_inferred:
        return None, None
    is_padding = old.tokens_are_inferred and isclose(tokens[0] or 0, tokens[1] or 0, rel_tol=PADDING_SHARE)
    return (None, None) if is_padding else tokens


def _agreed(sizes: Iterable[int | None]) -> int | None:
    distinct = set(sizes)
    return distinct.pop() if len(distinct) == 1 else None

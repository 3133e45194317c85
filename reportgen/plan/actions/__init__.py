"""Every change inside a rank. Of two that save about as much, the plan takes the one that is listed first."""

from reportgen.plan.actions import debug, fusion, launches, loader, memory, precision, stalls, transfers

ACTIONS = {
    action.name: action
    for action in (
        debug.NO_DEBUG_MODE,
        loader.LOADER_WORKERS,
        stalls.WARM_UP,
        stalls.LESS_GC,
        stalls.KEEP_CACHE,
        stalls.COMPUTE_ON_DEVICE,
        precision.MIXED_PRECISION,
        precision.TF32,
        fusion.FUSED_OPTIMIZER,
        transfers.PIN_MEMORY,
        transfers.REMOVE_SYNC,
        fusion.FUSED_ATTENTION,
        fusion.FUSED_KERNEL,
        fusion.COMPILE,
        launches.CUDA_GRAPHS,
        memory.CHANNELS_LAST,
        memory.LESS_RECOMPUTE,
        launches.LARGER_BATCH,
    )
}

"""More workers for the data loader: as many as the cores can run, where `reportgen record` counted those."""

from reportgen import units
from reportgen.messages import Message, say, say_plural, sentences
from reportgen.model.capture import Origin
from reportgen.plan.action import Action, Advice, Edit, Edits, Seen, Setup, without
from reportgen.plan.actions.frameworks import megatron, trainer
from reportgen.plan.rank import Rank, Row
from reportgen.plan.replay import step_times

FIRST_WORKERS, MORE_WORKERS = 4, 8
SETTINGS = {"trainer": "dataloader_num_workers", "megatron": "--num-workers"}


def _known(origin: Origin) -> tuple[int, float] | None:
    """Today's workers, and the rank's cores."""
    recorded = origin.recorded
    if recorded and recorded.loader.num_workers is not None and recorded.host_cores:
        return recorded.loader.num_workers, recorded.host_cores
    return None


def _advised_workers(workers: int, cores: float) -> int:
    return max(min(max(MORE_WORKERS, 2 * workers) if workers else FIRST_WORKERS, int(cores)), 1)


def has_all_its_workers(origin: Origin) -> bool:
    """Whether the loader is known to have a worker for each core."""
    known = _known(origin)
    return known is not None and _advised_workers(*known) <= known[0]


def _share_left(rank: Rank, wait_us: float, workers: int, cores: float) -> float:
    """Of the wait. No step is shorter than a worker's share of the loading, or a core's share of all the work."""
    step_us = float(step_times(rank.program).mean())
    busy_cores = rank.origin.recorded.busy_cores if rank.origin.recorded else None
    own_work_us = step_us * (1 if busy_cores is None else busy_cores)
    # Workers that fall behind are busy all the time. With none, the loading is part of the rank's own work.
    loading_us, in_workers_us = workers * step_us or wait_us, workers * step_us
    least_us = max(loading_us / _advised_workers(workers, cores), (own_work_us + in_workers_us) / cores)
    return min(max(1 - (step_us - least_us) / wait_us, 0), 1)


def _with_batches_ready(rank: Rank) -> Edits:
    # On a CPU the loader's own operators count as work, and move to the workers with it.
    rows = rank.in_loader & rank.being(Row.KERNEL) & rank.on_cpu
    if not (time_us := rank.host_us("data-loading") + rank.device_us(rows)):
        return
    if has_all_its_workers(rank.origin):
        return
    known = _known(rank.origin)
    left = _share_left(rank, time_us, *known) if known else 0
    has_workers = known[0] if known else rank.loader_has_workers
    seen = Seen(time_us=time_us, variant="workers" if has_workers else None)
    yield Edit(seen=seen, host={"data-loading": left}, device={"passes": without(rows, left)})


def _add_workers(seen: Seen, setup: Setup) -> Advice:
    time, known = units.duration(seen.time_us), _known(setup.origin)
    workers = _advised_workers(*known) if known else MORE_WORKERS if seen.variant else FIRST_WORKERS
    if known:
        setting = SETTINGS.get(setup.origin.framework or "", "num_workers")
        title = say("Raise {setting} from {old} to {new}", setting=setting, old=known[0], new=workers)
    else:
        title = (
            say("Give the data loader more workers") if seen.variant else say("Give the data loader workers")
        )
    pins = setup.platform != "cpu"
    return Advice(
        title,
        say("The step waits for the data loader."),
        say("It has workers, and getting a batch from them still takes the host {time} per step.", time=time)
        if seen.variant
        else say("It runs in the training process itself, for {time} per step.", time=time),
        setup.snippet(
            "loader = torch.utils.data.DataLoader(",
            f"    dataset, batch_size=batch_size, num_workers={workers},",
            f"    persistent_workers=True,{' pin_memory=True,' if pins else ''}",
            ")",
            trainer=trainer(f"dataloader_num_workers={workers}", "dataloader_persistent_workers=True"),
            megatron=megatron(f"--num-workers {workers}"),
        ),
        _caution(seen, known[1] if known else None),
        "bound" if seen.variant else "estimate",
    )


def _caution(seen: Seen, cores: float | None) -> Message:
    if cores:
        return say_plural(
            "This rank has {count:,} CPU core, and the saving allows for that. Each worker needs memory of its own.",
            "This rank has {count:,} CPU cores, and the saving allows for that. Each worker needs memory of its own.",
            max(int(cores), 1),
        )
    return sentences(
        say("Each worker needs a free CPU core, and memory of its own."),
        say(
            "The capture does not say how many there are. If it is as many already, double them. "
            "More do not help if the time goes into receiving a batch that is ready."
        )
        if seen.variant
        else None,
    )


LOADER_WORKERS = Action("loader-workers", "#host?show=causes", _with_batches_ready, _add_workers)

"""Writes the trace of a training loop, by playing a host that feeds one queue. Times are in microseconds."""

from contextlib import contextmanager

from tests.traces import analysed, event, kernel, launch, mark, write

A100 = "NVIDIA A100-SXM4-80GB"
FP32_GEMM, BF16_GEMM = "ampere_sgemm_128x64_nn", "ampere_bf16_s16816gemm_bf16_128x128_nn"
LOADER = "enumerate(DataLoader)#_SingleProcessDataLoaderIter.__next__"
CALL, GAP = 4, 1


class Loop:
    def __init__(self):
        self.events, self.now, self.busy_until = [], 1000, 0

    @contextmanager
    def within(self, name, category="cpu_op", **args):
        start = self.now
        yield
        self.events.append(event(category, name, start, self.now - start, args=args))

    def work(self, time, name=None, category="user_annotation"):
        self.events += [event(category, name, self.now, time)] if name else []
        self.now += time

    def _queue(self, time):
        start = max(self.now + CALL + GAP, self.busy_until + GAP)
        self.busy_until = start + time
        return start, len(self.events) + 1

    def launch(self, time, name=BF16_GEMM, *, op="aten::mm", host=10, blocks=False, **args):
        """`host` is all of the host's time for the launch."""
        with self.within(op, **args):
            self.now += host - CALL
            start, link = self._queue(time)
            returns = self.busy_until + 1 if blocks else self.now + CALL
            self.events += [launch(self.now, link, dur=returns - self.now), kernel(start, time, name, link)]
            self.now = returns

    def upload(self, time, size, memory):
        """Only a copy from pageable memory is waited for."""
        start, link = self._queue(time)
        name = f"Memcpy HtoD ({memory} -> Device)"
        self.events += [
            launch(self.now, link, "cudaMemcpyAsync", CALL),
            event("gpu_memcpy", name, start, time, 7, device=0, correlation=link, bytes=size),
        ]
        self.now += CALL
        if memory == "Pageable":
            self.sync()

    def sync(self):
        self.work(max(self.busy_until - self.now, 0) + 1, "cudaStreamSynchronize", "cuda_runtime")


def write_loop(path, step, steps=4, device=A100, rank=0, world=1, first=0):
    loop = Loop()
    loop.now += first * 1_000_000
    for number in range(first, first + steps):
        start = loop.now
        step(loop)
        loop.events.append(mark(number, start, loop.now - start))
    write(path, loop.events, rank, world, header={"deviceProperties": [{"id": 0, "name": device}]})


def run_of(folder, step, **options):
    write_loop(folder / "trace.json", step, **options)
    return analysed(folder)


def what_if(run, action, setting=None):
    """The step after this action alone, or None if it does not apply."""
    rows = run.tables["what_if"].query("action == @action")
    times = rows["step_time_us"][rows["setting"] == setting] if setting else rows["step_time_us"]
    return times.item() if len(times) else None


def planned(run):
    return [each.action for each in run.plan]

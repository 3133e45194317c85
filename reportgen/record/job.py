"""The user's command as a child process, which keeps our standard streams and gets our signals."""

import os
import signal
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress

import psutil

from reportgen.errors import ReportgenError

PASSED_ON = ("SIGINT", "SIGQUIT", "SIGTERM", "SIGHUP", "SIGUSR1", "SIGUSR2")
FROM_KEYBOARD = ("SIGINT", "SIGQUIT")
GRACE_SECONDS = 10


class Job:
    def __init__(self, command: Sequence[str], environment: Mapping[str, str]) -> None:
        self._was_stopped = False
        try:
            self._process = subprocess.Popen(command, env=environment, close_fds=False)
        except OSError as error:
            raise ReportgenError(f"{command[0]}: cannot be run: {error.strerror}") from error

    def has_ended(self, within_seconds: float = 0) -> bool:
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(within_seconds)
        return self._process.returncode is not None

    def wait(self) -> int:
        """Its exit status, as a shell would give it. A job that we stopped has not failed."""
        status = self._process.wait()
        return 0 if self._was_stopped else 128 - status if status < 0 else status

    def stop(self) -> None:
        """Ends the whole tree of processes, since launchers give their ranks process groups of their own."""
        if self.has_ended():
            return
        self._was_stopped = True
        family = _with_descendants([psutil.Process(self._process.pid)])
        for end in (psutil.Process.terminate, psutil.Process.kill):
            for process in family:
                with suppress(psutil.Error):
                    end(process)
            family = _with_descendants(_outliving(family, GRACE_SECONDS))

    @contextmanager
    def receiving_signals(self) -> Iterator[None]:
        """Meanwhile it is for the job to decide what a signal means."""
        numbers = [getattr(signal, name) for name in PASSED_ON if hasattr(signal, name)]
        heeded = [number for number in numbers if signal.getsignal(number) != signal.SIG_IGN]
        handlers = {number: signal.signal(number, self._pass_on) for number in heeded}
        try:
            yield
        finally:
            for number, handler in handlers.items():
                signal.signal(number, handler)

    def _pass_on(self, number: int, _: object) -> None:
        # The terminal sends Ctrl-C to the job as well, and a second one would cut its clean-up short.
        if not (signal.Signals(number).name in FROM_KEYBOARD and _is_in_foreground()):
            self._process.send_signal(number)


def _with_descendants(processes: Sequence[psutil.Process]) -> list[psutil.Process]:
    family = list(processes)
    for process in processes:
        with suppress(psutil.Error):
            family += process.children(recursive=True)
    return list(dict.fromkeys(family))


def _outliving(processes: Sequence[psutil.Process], seconds: int) -> list[psutil.Process]:
    """An orphan that has ended stays a zombie in a container whose first process reaps none."""
    alive = list(processes)
    for _ in range(seconds * 10):
        if not (alive := list(filter(_is_running, psutil.wait_procs(alive, 0.1)[1]))):
            break
    return alive


def _is_running(process: psutil.Process) -> bool:
    with suppress(psutil.Error):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


def _is_in_foreground() -> bool:
    with suppress(OSError), open("/dev/tty", "rb", buffering=0) as terminal:  # noqa: PTH123
        return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    return False

"""Ways to be called when the job imports a module, defines a function, or returns from one."""

from __future__ import annotations

import functools
import inspect
import os
import sys
from collections.abc import Callable
from types import FrameType
from typing import Any

Callback = Callable[..., None]


class _ImportWatcher:
    def __init__(self, name: str, callback: Callback) -> None:
        self._name, self._callback = name, callback
        self._is_searching = False

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        """Lets the other finders search. Some of them, like this one, ask all finders in turn."""
        if name != self._name or self._is_searching:
            return None
        self._is_searching = True
        try:
            finders = [finder for finder in sys.meta_path if hasattr(finder, "find_spec")]
            spec = next(filter(None, (finder.find_spec(name, path, target) for finder in finders)), None)
        finally:
            self._is_searching = False
        if spec and hasattr(spec.loader, "exec_module"):
            after_call(spec.loader, "exec_module", self._loaded)
        return spec

    def _loaded(self, module: Any) -> None:
        # One loader may serve many modules. A search alone, as by `find_spec`, leaves us waiting.
        if module.__name__ == self._name and self in sys.meta_path:
            sys.meta_path.remove(self)
            self._callback(module)


def after_import(name: str, callback: Callback) -> None:
    if name in sys.modules and name != "__main__":
        callback(sys.modules[name])
    else:
        sys.meta_path.insert(0, _ImportWatcher(name, callback))


def after_call(owner: Any, dotted_name: str, callback: Callback) -> None:
    """Each time that the function returns, the callback gets its first argument, if it had one."""
    *path, name = dotted_name.split(".")
    owner = functools.reduce(getattr, path, owner)
    declared = inspect.getattr_static(owner, name)
    kind = type(declared) if isinstance(declared, (staticmethod, classmethod)) else None
    function: Any = declared.__func__ if kind and inspect.isclass(owner) else getattr(owner, name)
    if not inspect.isroutine(function):
        raise TypeError(f"{dotted_name} is not a function")

    @functools.wraps(function)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        result = function(*args, **kwargs)
        callback(*args[:1])
        return result

    setattr(owner, name, kind(wrapper) if kind and inspect.isclass(owner) else wrapper)


def after_definition_in_script(module: str, name: str, callback: Callback) -> None:
    """The main script is not imported, so its top level is traced until it has defined the name."""

    def on_call(frame: FrameType, *_: Any) -> Any:
        # In a process that multiprocessing has spawned, `__main__` only starts the script under another name.
        script = "__mp_main__" if "--multiprocessing-fork" in launched_with else "__main__"
        if frame.f_code.co_name != "<module>" or frame.f_globals.get("__name__") != script:
            return None
        stem = os.path.splitext(os.path.basename(frame.f_code.co_filename))[0]
        known_as = ("__main__", stem, getattr(frame.f_globals.get("__spec__"), "name", None))
        if module in known_as and name in frame.f_code.co_names:
            return on_line
        sys.settrace(None)
        return None

    def on_line(frame: FrameType, *_: Any) -> Any:
        if name not in frame.f_globals:
            return on_line
        sys.settrace(None)
        callback(sys.modules[frame.f_globals["__name__"]])
        return None

    launched_with = list(sys.argv)
    if sys.gettrace() is None:
        sys.settrace(on_call)

"""Python runs this as it starts. It installs the recorder, then runs the `sitecustomize` that it hides."""

import importlib
import importlib.machinery
import os
import sys

try:
    importlib.import_module("reportgen_recorder").install()
except Exception as error:
    print("reportgen: this process is not recorded:", repr(error), file=sys.stderr)

sys.path[:] = [entry for entry in sys.path if entry != os.path.dirname(__file__)]
if importlib.machinery.PathFinder.find_spec("sitecustomize"):
    del sys.modules["sitecustomize"]
    importlib.import_module("sitecustomize")

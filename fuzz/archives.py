"""The target for zip and tar files."""

import shutil
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from fuzz.traces import STEPS, Target
from reportgen.errors import ReportgenError
from reportgen.files.unpacking import unpacking
from reportgen.readers import discover


def unpack(data: bytes) -> None:
    """Both ways to an archive: by its name, and by the folder that it lies in."""
    with TemporaryDirectory() as folder, suppress(ReportgenError), unpacking() as unpacker:
        (path := Path(folder, "job.zip")).write_bytes(data)
        discover([unpacker.opened(path), Path(folder)], unpacker)


def seeds() -> list[bytes]:
    with TemporaryDirectory() as folder:
        (rank := Path(folder, "job", "节点_ascend_pt")).mkdir(parents=True)
        (rank / "step_trace_time.csv").write_text(STEPS, encoding="utf-8")
        (rank / "link").symlink_to("step_trace_time.csv")
        made = (shutil.make_archive(f"{folder}/a", form, folder, "job") for form in ("zip", "tar", "gztar"))
        return [Path(path).read_bytes() for path in made]


TARGETS: dict[str, Target] = {"archive": (unpack, seeds)}

"""The arguments and flags that several commands share, and the exit statuses."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from reportgen.messages import Language

GATE_FAILED, UNUSABLE = 1, 2

Paths = Annotated[
    list[Path], Argument(metavar="PATH", help="Captures, or folders or archives that hold them.")
]
Out = Annotated[Path, Option("--out", "-o", help="The folder to write the report to.")]
Name = Annotated[str | None, Option(help="The job's name. By default, that of the first path.")]
Tags = Annotated[list[str] | None, Option(metavar="KEY=VALUE", help="A label. May be repeated.")]
Config = Annotated[Path | None, Option(metavar="FILE.toml", help="Settings. Flags win over the file.")]
Lang = Annotated[Language | None, Option(help="The language of the terminal and of the Markdown files.")]
Algorithm = Annotated[str | None, Option(help="megatron, megatron-pp-dp, mindspeed, mindie or vllm.")]
Tp = Annotated[int | None, Option(help="Tensor parallel size.")]
Cp = Annotated[int | None, Option(help="Context parallel size.")]
Dp = Annotated[int | None, Option(help="Data parallel size.")]
Pp = Annotated[int | None, Option(help="Pipeline parallel size.")]
Ep = Annotated[int | None, Option(help="Expert parallel size.")]
MoeTp = Annotated[int | None, Option(help="Tensor parallel size of expert layers.")]
Experts = Annotated[str | None, Option(metavar="STYLE", help="folded or classic.")]
Baseline = Annotated[Path | None, Option(metavar="RUN", help="A saved run or captures to compare with.")]

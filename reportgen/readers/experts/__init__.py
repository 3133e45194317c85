"""Expert load and placement from MindIE, vLLM-Ascend and SGLang."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from reportgen.files.journal import Journal
from reportgen.files.json_file import read_json
from reportgen.messages import say
from reportgen.model.capture import Notice
from reportgen.model.experts import Counter, Deployment, ExpertFiles, LogicalCount, ModelConfig
from reportgen.model.source import JobOrigin
from reportgen.readers.discovery import Folder, Found
from reportgen.readers.experts.counter import read_counter
from reportgen.readers.experts.json_files import read_deployment, read_logical_count

COUNTER = re.compile(r"(prefill|decode)_(\d{1,4})\.csv")
PICKLE = re.compile(r"expert_distribution_recorder_.*\.pt")
STAGE = re.compile(r"prefill|decode")
VERSION = re.compile(r"(?<![a-z])(?:un)?balanced(?![a-z])")
HEAD_BYTES = 1024
FORMATS = {
    "counter": say("MindIE expert load"),
    "logical": say("SGLang expert load"),
    "deployment": say("expert placement"),
    "config": say("MindIE model config"),
}
CONVERSION = say(
    "is a pickle, which is never loaded. Convert it where PyTorch is installed: {command}",
    command='python -c "import json, sys, '
    "torch; d = torch.load(sys.argv[1], 'cpu', weights_only=True); "
    "print(json.dumps({'logical_count': d['logical_count'].tolist()}))\" FILE.pt > load.json",
)


def find_experts(folder: Folder) -> Found:
    kinds = {path: kind for path in folder.files if (kind := _kind(path))}
    pickles = [
        Notice(folder.label_of(path.name), CONVERSION) for path in folder.files if PICKLE.fullmatch(path.name)
    ]
    if "logical" in kinds.values():
        converted = [Notice(each.path, say("is a pickle; the JSON beside it was read")) for each in pickles]
        return Found([_source(folder, kinds)], skipped=converted)
    return Found([_source(folder, kinds)] if kinds else [], warnings=pickles)


@dataclass(frozen=True)
class ExpertSource:
    label: str
    prefix: str
    files: tuple[Path, ...]
    kinds: tuple[str, ...]  # of each file

    def read(self) -> Iterator[ExpertFiles]:
        journal = Journal(self.files[0].parent, self.prefix)
        config, counters, deployments, logical_counts = None, [], [], []
        for path, kind in zip(self.files, self.kinds, strict=True):
            label, name = f"{self.prefix}/{path.name}".lstrip("/"), path.name.lower()
            stage, named = _last(STAGE, f"{self.label}/{name}"), COUNTER.fullmatch(name)
            if kind == "config":
                config = journal.read(path, lambda file, _: read_json(file, ModelConfig))
            elif kind == "deployment" and (experts := journal.read(path, read_deployment)) is not None:
                deployments.append(Deployment(label, stage, experts))
            elif kind == "logical" and (tokens := journal.read(path, read_logical_count)) is not None:
                logical_counts.append(LogicalCount(label, stage, tokens))
            elif named and (rows := journal.read(path, read_counter)) is not None:
                counters.append(Counter(label, named[1], int(named[2]), rows))
        if not journal.files:
            raise journal.nothing_readable()
        yield ExpertFiles(
            origin=JobOrigin(
                path=self.label,
                format=next(name for kind, name in FORMATS.items() if kind in self.kinds),
                files=journal.files,
                simulated=bool(config and config.simulated),
            ),
            warnings=journal.warnings,
            version=_last(VERSION, self.label),
            config=config,
            counters=tuple(counters),
            deployments=tuple(deployments),
            logical_counts=tuple(logical_counts),
        )


def _source(folder: Folder, kinds: dict[Path, str]) -> ExpertSource:
    return ExpertSource(folder.label, folder.prefix, tuple(kinds), tuple(kinds.values()))


def _kind(path: Path) -> str | None:
    name = path.name.lower()
    if COUNTER.fullmatch(name):
        return "counter"
    if name == "model_gen_config.json":
        return "config"
    if name.endswith("_global_deployment.json"):
        return "deployment"
    if not name.endswith(".json"):
        return None
    try:
        with path.open("rb") as file:
            head = file.read(HEAD_BYTES)
    except OSError:
        return None
    if b'"logical_count"' in head:
        return "logical"
    return "deployment" if b'"device_expert"' in head else None


def _last(words: re.Pattern[str], path: str) -> str | None:
    return next(reversed(words.findall(path.lower())), None)

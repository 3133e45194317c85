"""The code that runs inside a job, against a stand-in for torch."""

import ast
import json
import os
import sys
from pathlib import Path

import pytest

from reportgen.record import injected

PROFILER_STOPS = """
import torch
one, other = torch.Optimizer(groups=2), torch.Optimizer()

def by_group():
    groups = one.param_groups
    for group in groups:
        one.param_groups = [group]
        one.step()
    one.param_groups = groups

class Engine:
    @staticmethod
    def run(): pass

def infer(): pass

for step in range(12):
    {step}
    if "stop" in torch.calls:
        print(step)
        break
"""


@pytest.mark.parametrize(
    ("step", "flags"),
    [
        ("one.step()", []),
        ("one.step(); other.step()", []),
        ("one.step(); one.step(); other.step()", []),
        ("by_group()", []),
        ("one.step(inner=one.step)", []),
        ("one.step(inner=other.step)", []),
        ("torch.autograd.profiler.profile(enabled=False); one.step()", []),
        ("infer(); one.step(); one.step()", ["--step", "train:infer"]),
        ("Engine().run()", ["--step", "__main__:Engine.run"]),
        ("torch.new_device('')", ["--step", "torch:new_device"]),
    ],
)
def test_one_pass_of_the_loop_is_one_step(record, step, flags):
    result = record(PROFILER_STOPS.format(step=step), *flags)
    assert (result.status, result.job_out, result.job_err) == (0, "7\n", "")


def test_the_facts_are_saved_and_hold_nothing_private(record, monkeypatch, tmp_path):
    monkeypatch.setenv("CUDA_LAUNCH_BLOCKING", "1")
    monkeypatch.setenv("SOME_TOKEN", "private")
    script = """
        import torch
        torch.init_process_group(3, 8)
        torch.cuda, optimizer = torch.new_device("H100"), torch.Optimizer(groups=2)
        loop = "for _ in torch.DataLoader(9, num_workers=2): optimizer.step(); iter(torch.DataLoader(1))"
        exec(loop, {**globals(), "__name__": "transformers.trainer"})
        print(*torch.calls)
    """
    result = record(script)
    [facts] = result.facts
    assert result.job_out == "synchronize synchronize start stop\n"
    assert (facts["rank"], facts["world_size"], facts["framework"]) == (3, 8, "trainer")
    assert (facts["device_name"], facts["memory_bytes"], len(facts["step_times_us"])) == ("H100", 64 << 30, 3)
    assert facts["loader"] == {"num_workers": 2, "pin_memory": False, "batch_size": 8}
    assert facts["optimizers"] == [
        {"name": "Optimizer", "fused": False, "foreach": True, "parameters": 20, "dtypes": ["float32"]}
    ]
    assert facts["tuning"]["CUDA_LAUNCH_BLOCKING"] == "1"
    assert not any(word in json.dumps(facts) for word in ("private", "train.py", str(tmp_path)))


def test_nothing_is_synchronised_while_a_graph_is_captured(record):
    script = """
        import torch
        torch.cuda, optimizer = torch.new_device("H100"), torch.Optimizer()
        optimizer.step()
        torch.cuda.is_current_stream_capturing = lambda: True
        for _ in range(9): optimizer.step()
        print(torch.calls)
    """
    assert record(script).job_out == "[]\n"


def test_torch_npu_is_profiled_at_level_1(record):
    result = record("import torch, torch_npu\none = torch.Optimizer()\nfor _ in range(9): one.step()")
    [settings] = Path("traces").glob("rank0-*_ascend_pt/settings.json")
    assert json.loads(settings.read_text()) == ["CPU", "NPU", "Level1", "PipeUtilization"]
    assert (result.status, result.facts[0]["device_name"]) == (0, "Ascend910B2")


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("torch.Profile.start = lambda self: 1 / 0", "ZeroDivisionError"),
        ("torch.Profile.export_chrome_trace = lambda self, path: None", "the disk may be full"),
        ("torch.profiler.profile()", "a profiler of its own"),
    ],
)
def test_recording_turns_off_in_one_line_and_the_job_goes_on(record, fault, cause):
    result = record(
        f"import torch\n{fault}\none = torch.Optimizer()\nfor _ in range(20): one.step()\nprint('end')"
    )
    [notice] = result.job_err.splitlines()
    assert cause in notice and (result.status, result.job_out) == (2, "end\n")


def test_a_forked_worker_writes_nothing(record):
    script = """
        import os, sys, torch
        optimizer = torch.Optimizer()
        for step in range(9):
            optimizer.step()
            if step == 6 and not os.fork():
                sys.exit()
        os.wait()
    """
    assert len(record(script).facts) == 1


def test_an_existing_sitecustomize_still_runs(record, monkeypatch, tmp_path):
    (tmp_path / "site").mkdir()
    (tmp_path / "site/sitecustomize.py").write_text("mine = True")
    monkeypatch.setenv("PYTHONPATH", f"{os.environ['PYTHONPATH']}{os.pathsep}{tmp_path / 'site'}")
    assert record("import sitecustomize; print(sitecustomize.mine)").job_out == "True\n"


def test_it_is_python_3_9_and_imports_only_the_standard_library():
    trees = [
        ast.parse(file.read_text(), feature_version=(3, 9))
        for file in Path(injected.__file__).parent.rglob("*.py")
    ]
    nodes = [node for tree in trees for node in ast.walk(tree)]
    modules = {alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names}
    modules |= {node.module for node in nodes if isinstance(node, ast.ImportFrom) and not node.level}
    assert {name.partition(".")[0] for name in modules} <= sys.stdlib_module_names

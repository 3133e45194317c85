import subprocess
import sys

import pytest

import reportgen
from reportgen.readers import discover
from reportgen.readers.graph_dump import parse
from reportgen.simulate.fusion import dump_text, write_graph_dumps

SYMBOLIC = """graph = ascir.HintGraph("g")
s = graph.create_size("s")
D = ascir.ops.Data("x", graph)
L = ascir.ops.Load("ld")
L.x = D.y
L.y.dtype = ascir.dtypes.float16
L.y.size = [8, 3 * s]
S = ascir.ops.Split("sp", 2)
S.x = L.y
S.y[0].size = [8, Rational(1 , 2) * (s + s)]
S.y[1].size = [8,
    Max(2 * s, s)]
"""


def build(tmp_path, text, config=""):
    (tmp_path / "py_code_g.py").write_text(text)
    (tmp_path / "job.toml").write_text(config)
    return reportgen.build([tmp_path / "py_code_g.py"], out=tmp_path / "out", config=tmp_path / "job.toml")


def test_a_symbolic_score_names_its_symbols_until_values_are_given(tmp_path):
    split = build(tmp_path, SYMBOLIC).tables["splits"].iloc[0]
    assert (list(split["offsets"]), split["depends_on"]) == (["0", "s"], "s")
    for value, score in ((16, 1), (3, -1)):
        run = build(tmp_path, SYMBOLIC, f"[fusion]\ns = {value}")
        assert (run.tables["splits"]["score"][0], run.warnings) == (score, ())


def test_a_dangling_reference_costs_one_split_and_names_its_line(tmp_path):
    run = build(tmp_path, SYMBOLIC + 'T = ascir.ops.Split("lost", 2)\nT.x = Gone.y\n')
    assert list(run.tables["splits"]["name"]) == ["g/sp"]
    assert ("py_code_g.py", "line 14: the node Gone is not defined") in [
        (w.path, w.message) for w in run.warnings
    ]


@pytest.mark.parametrize(
    "size",
    [
        "9**9**9",
        "Pow(s, 10**9)",
        "((s+1)**60)**60",
        "(s+1)*" * 30 + "s",
        "-" * 9000 + "1",
        "(" * 500 + "1" + ")" * 500,
        "s+" * 9000 + "s",
        "1/0",
        "Mod(s, 0)",
        "Floor(s, s)",
        "'s'",
        "t",
        "1/2",
        "9" * 5000,
        "[1,",
    ],
    ids=lambda size: size[:12],
)
def test_an_unusable_size_costs_its_statement(size):
    graph, (loss,) = parse(f"{SYMBOLIC}L.attr.ir_attr.offset = {size}\nD.attr.ir_attr.index = 7\n")
    assert str(loss).startswith("line 13: ")
    assert (graph.nodes["ld"].offset, graph.nodes["x"].index) == (0, 7)


def test_calls_in_a_dump_are_never_run(tmp_path):
    call = f"open({str(tmp_path / 'made')!r}, 'w')"
    graph, losses = parse(f"{SYMBOLIC}{call}\nL.attr.ir_attr.offset = {call}\n")
    assert (str(graph.nodes["ld"].offset), losses, list(tmp_path.iterdir())) == (call, [], [])


def test_whole_numbers_do_not_import_sympy():
    code = (
        "import sys, reportgen.readers.graph_dump as d; d.parse(sys.argv[1]); print('sympy' in sys.modules)"
    )
    assert (
        subprocess.check_output([sys.executable, "-c", code, dump_text("g", (1, 2))], text=True) == "False\n"
    )


def test_simulated_dumps_read_back_as_simulated(tmp_path):
    write_graph_dumps(tmp_path, 0)
    dumps = [dump for source in discover([tmp_path]).sources for dump in source.read()]
    assert [(dump.origin.simulated, dump.warnings) for dump in dumps] == [(True, ())] * 3


def test_the_compilers_other_files_say_which_one_to_supply(tmp_path):
    (tmp_path / "ascgraph_0_pass.txt").touch()
    assert "py_code_<graph>.py" in str(discover([tmp_path]).warnings[0].message)

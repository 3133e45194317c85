import reportgen
from reportgen.simulate.fusion import write_graph_dumps


def test_dumps_alone_give_a_page_that_renders_again_from_the_saved_run(tmp_path, read):
    write_graph_dumps(tmp_path / "dumps", 0)
    reportgen.build([tmp_path / "dumps"], out=tmp_path / "first")
    reportgen.build([tmp_path / "first"], out=tmp_path / "again")
    reader = read(tmp_path / "again")
    assert "fusion" in reader.visit_every_page()
    assert "not a speed-up" in reader.open("#fusion").inner_text()
    shown = reader.choose("split", "1").inner_text()
    for text in ("16 + 41 + 43", "Preferred: offset-loads", "compiler will pick in-buffer", "Load at 57"):
        assert text in shown


def test_the_real_qkv_split_comes_first_and_is_labelled_inferred(reported, read):
    shown = read(reported("ascend/four-rank")).open("#fusion").inner_text()
    for text in ("into 256 + 128 + 128", "Inferred from Slice", "224 kernels on 2 ranks", "Load at 384"):
        assert text in shown

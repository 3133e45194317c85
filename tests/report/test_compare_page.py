from reportgen import pipeline
from reportgen.model.settings import Settings
from reportgen.simulate import Job, parse_fault, write_captures


def test_the_verdict_leads_to_the_rank_that_changed(read, tmp_path):
    fault = parse_fault("slow-compute:rank=3,factor=1.3")
    write_captures(Job(pp=1), tmp_path / "base")
    write_captures(Job(pp=1, seed=1, faults=(fault,)), tmp_path / "run")
    out = tmp_path / "out"
    pipeline.build([tmp_path / "run"], out, Settings(jobs=1), lambda outcomes, _: outcomes, tmp_path / "base")
    reader = read(out)
    assert "longer than in the baseline" in reader.open().locator("h2").first.inner_text()
    page = reader.click(".lead a[href='#compare']")
    assert [cell.get_attribute("data-rank") for cell in page.locator(".cell.more-3").all()] == ["3"]
    assert "Rank 3: compute +" in reader.click(".cell.more-3").inner_text()
    reader.choose("change", "change_exposed_communication_us")
    assert page.locator(".cell.steady").get_attribute("data-rank") == "3"

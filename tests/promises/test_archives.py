"""A packed capture is read like the folder, within limits, and only ever unpacked into the scratch folder."""

import io
import shutil
import tarfile
import zipfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from reportgen.errors import ReportgenError
from reportgen.files.unpacking import unpacking
from tests.promises.outcome import Outcome

pytestmark = pytest.mark.usefixtures("few_pages")

KERNELS = b"Name,Start Time(us),Duration(us)\nk,1,2\n"


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    """Every test also checks that nothing is left behind."""
    folder = tmp_path / "deep" / "scratch"
    folder.mkdir(parents=True)
    monkeypatch.setattr("tempfile.tempdir", str(folder))
    yield folder
    assert list((tmp_path / "deep").rglob("*")) == [folder]


def packed(folder, form, name="packed"):
    return Path(shutil.make_archive(name, form, folder.parent, folder.name))


def tar_of(*members):
    """A member is a name and its bytes, or a name, a kind of link and where it leads."""
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode="w") as archive:
        for name, content, *target in members:
            entry = tarfile.TarInfo(name)
            if target:
                entry.type, entry.linkname, content = content, target[0], b""
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))
    return data.getvalue()


@pytest.mark.parametrize("form", ["gztar", "zip"])
def test_an_archive_gives_the_result_of_the_folder(cli, original, clean, own_cache, form):
    kept = set(own_cache.iterdir())
    result = cli("build", packed(original, form), "--jobs", 2)
    assert Outcome(result, "report").summary == clean.summary
    assert set(own_cache.iterdir()) == kept


def test_archives_of_ranks_are_found_in_a_folder_and_in_one_another(build, job, clean):
    first, second, third, _ = sorted(job.iterdir())
    packed(first, "xztar", job / "node0")
    with zipfile.ZipFile(job / f"{second.name}.zip", "w") as windows:
        for file in filter(Path.is_file, second.rglob("*")):
            windows.write(file, str(file.relative_to(second)).replace("/", "\\"))
    packed(third, "gztar", job / "kept")
    (job / "code.tar").write_bytes(tar_of(("kernels.csv", KERNELS)))
    shutil.rmtree(first)
    shutil.rmtree(second)
    outcome = build(packed(job, "zip"))
    outcome.assert_same_as(clean)
    assert [each["path"] for each in outcome.summary["skipped"]] == ["code.tar", "kept.tar.gz"]


def test_a_packed_report_is_a_baseline(cli, clean):
    result = cli("compare", packed(clean.out, "zip"), clean.out)
    assert Outcome(result, "report").summary["comparison"]["step_time_change"] == 0


@pytest.mark.parametrize("form", ["tar", "gztar"])
def test_a_cut_off_archive_gives_what_it_still_holds(build, original, form):
    archive = packed(original, form)
    archive.write_bytes(archive.read_bytes()[: archive.stat().st_size * 6 // 10])
    outcome = build(archive)
    assert outcome.ranks[:2] == [0, 1]
    outcome.assert_warns(archive.name, "cut off")


@pytest.mark.parametrize(
    ("name", "data", "cause"),
    [
        ("a.zip", b"PK\3\4 and no more", "a.zip: is cut off or damaged"),
        ("a.tar.gz", b"<html>Sign in", "a.tar.gz: is cut off or damaged (it does not begin like"),
        ("a.tar", tar_of(("notes/a.txt", b"")), "a.tar/notes: no readable profile"),
    ],
)
def test_an_archive_with_nothing_readable_is_refused_by_its_own_name(cli, scratch, name, data, cause):
    Path(name).write_bytes(data)
    result = cli("build", name)
    assert (result.status, cause in result.err, str(scratch) in result.err) == (2, True, False)


def test_no_member_lands_outside_and_no_link_leads_there(build, tmp_path):
    outside = tmp_path / "deep"
    (tmp_path / "private.csv").write_bytes(KERNELS)
    members = [
        ("../../../../escaped", b"x"),
        (f"{outside}/absolute", b"x"),
        ("door", tarfile.SYMTYPE, str(outside)),
        ("door/through", b"x"),
        ("up", tarfile.SYMTYPE, "../../../.."),
        ("up/link", tarfile.SYMTYPE, "../data"),
        ("soft.csv", tarfile.SYMTYPE, "../../../../../private.csv"),
        ("hard.csv", tarfile.LNKTYPE, str(tmp_path / "private.csv")),
        ("data", KERNELS),
        ("./rank/kernel_details.csv", tarfile.LNKTYPE, "./data"),
    ]
    Path("a.tar").write_bytes(tar_of(*members))
    outcome = build("a.tar")
    assert [each["path"] for each in outcome.summary["inputs"]] == ["rank"]
    outcome.assert_warns("a.tar", "escaped", "leads out of the archive")


def test_an_archive_that_does_not_fit_is_refused(cli, monkeypatch):
    Path("a.tar").write_bytes(tar_of(("big", bytes(2 << 20))))
    usage = shutil.disk_usage(".")._replace(free=1 << 20)
    monkeypatch.setattr("shutil.disk_usage", lambda _: usage)
    result = cli("build", "a.tar")
    assert (result.status, "Set TMPDIR" in result.err) == (2, True)


@pytest.mark.parametrize("form", ["tar", "gztar", "zip"])
def test_a_damaged_archive_gives_its_files_or_a_warning(tmp_path, form):
    files = {"a.csv": KERNELS * 30, "b.csv": KERNELS * 20}
    (tmp_path / "job").mkdir()
    for name, data in files.items():
        (tmp_path / "job" / name).write_bytes(data)
    archive = packed(tmp_path / "job", form, tmp_path / "packed")
    whole = archive.read_bytes()

    @given(st.integers(0, len(whole.rstrip(b"\0")) - 1), st.booleans())
    def check(place, cut):
        archive.write_bytes(
            whole[:place] + (b"" if cut else bytes([whole[place] ^ 0x55]) + whole[place + 1 :])
        )
        with unpacking() as unpacker:
            try:
                folder = unpacker.unpack(archive, "packed")
            except ReportgenError:
                return
            sizes = sorted(file.stat().st_size for file in folder.rglob("*") if file.is_file())
            assert unpacker.warnings or sizes == sorted(map(len, files.values()))

    check()

import zipfile

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support.recordings import make_pings, read_all, write
from swathmap.schemas.errors import UserError
from swathmap.schemas.formats import find_recordings
from swathmap.schemas.pings import with_vessel


@pytest.fixture
def archive(tmp_path):
    (tmp_path / "day [1]").mkdir()
    for name in ("a.XTF", "day [1]/b.sl3", "day [1]/c.DAT", "d.png", "e.parquet", "f.jsf"):
        write(tmp_path / name, make_pings())
    (tmp_path / "f.jsf").rename(tmp_path / "f.bin")
    for name in ("notes.txt", "broken.xtf", "._a.XTF", "map.png", "other.dat"):
        (tmp_path / name).write_text("hello")
    pq.write_table(pa.table({"h3": ["8e"]}), tmp_path / "cells.parquet")
    return tmp_path


def test_a_folder_gives_its_recordings_and_those_that_claim_to_be(archive):
    names = ["a.XTF", "broken.xtf", "d.png", "day [1]/b.sl3", "day [1]/c.DAT", "e.parquet", "f.bin"]
    assert find_recordings([archive]) == [str(archive / name) for name in names]


def test_patterns_and_repeats(archive, monkeypatch):
    monkeypatch.chdir(archive)
    found = find_recordings(["**/*.SON", "day [1]", "a.*", archive / "a.XTF", "notes.txt"])
    assert found == ["day [1]/c.DAT", "day [1]/b.sl3", "a.XTF", "notes.txt"]


def test_nothing_found_is_an_error(tmp_path):
    with pytest.raises(UserError, match="holds no sonar recordings"):
        find_recordings([tmp_path])
    with pytest.raises(UserError, match=r"x\*.xtf: no such file"):
        find_recordings([tmp_path / "x*.xtf"])


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.xtf", b"", "is empty"),
        ("a.xtf", b"\xd0\xcf\x11\xe0" + bytes(600), "Word"),
        ("a.xtf", b'{"type": "FeatureCollection"}' * 20, "a text file"),
        ("a.xtf", b"{" + bytes(500), "ends inside its XTF header"),
        ("a.xtf", b"{" + bytes(1023), "no side-scan pings"),
        ("a.sl2", bytes(5000), "not in a format"),
        ("a.RSD", b"\6\4\0\0", "Garmin"),
        ("a.parquet", b"PAR1" + bytes(100), "cut-off or damaged"),
    ],
)
def test_a_wrong_file_is_named_for_what_it_is(tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(UserError, match=f"{name} .*{cause}"):
        read_all(tmp_path / name)


def test_other_wrong_inputs(archive):
    with zipfile.ZipFile(archive / "letter.xtf", "w") as document:
        document.writestr("word/document.xml", "")
    causes = {
        "letter.xtf": "Office",
        "none.xtf": "No such",
        "cells.parquet": "not an archive",
        "": "holds 8",
    }
    for name, cause in causes.items():
        with pytest.raises(UserError, match=cause):
            read_all(archive / name)


def test_a_small_archive_that_unpacks_past_the_limit_is_refused(tmp_path, monkeypatch):
    table = pa.Table.from_batches([make_pings(1, 2000)] * 2000)
    pq.write_table(table, tmp_path / "a.parquet")
    assert (tmp_path / "a.parquet").stat().st_size < 100_000
    assert len(read_all(tmp_path / "a.parquet")[1]) == 2000
    monkeypatch.setattr("swathmap.schemas.formats.archive.MAX_GROUP_BYTES", 1 << 20)
    with pytest.raises(UserError, match="over the limit of 1 MB"):
        read_all(tmp_path / "a.parquet")


def test_an_archive_keeps_its_vessels_and_outlives_a_damaged_group(tmp_path):
    boats = [with_vessel(make_pings(600, 2000), name) for name in ("Ada", "Bea")]
    path = write(tmp_path / "a.parquet", *boats)
    assert set(read_all(path)[1]["vessel"].to_pylist()) == {"Ada", "Bea"}
    data = bytearray(path.read_bytes())
    data[1_000_000] ^= 1
    path.write_bytes(data)
    recording, batch = read_all(path)
    assert (len(batch), recording.skipped) == (600, {"pings in damaged row groups": 600})

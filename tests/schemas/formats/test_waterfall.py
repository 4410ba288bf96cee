import numpy as np
import pytest
from PIL import Image
from support.recordings import START_US, echoes_of, make_pings, read_all, write
from swathmap.schemas.errors import UserError
from swathmap.schemas.formats.nmea import sentences
from swathmap.schemas.pings import SIDES, column

SENT = make_pings(41)
PORT, STARBOARD = (echoes_of(SENT, side).astype("u1") for side in SIDES)
IMAGE = np.hstack([PORT[:, ::-1], STARBOARD])
ENDS = "time,lat,lon\n2026-06-01 09:00:00,53.47,14.66\n2026-06-01 09:00:04,53.47004,14.66004\n"


@pytest.fixture
def read(tmp_path):
    def read(table, image=IMAGE, name="a.png", kind=".CSV", **settings):
        Image.fromarray(image).save(tmp_path / name)
        (tmp_path / name).with_suffix(kind).write_text(table)
        return read_all(tmp_path / name, **({"range_m": 20} | settings))

    return read


def assert_as_sent(batch, sides=SIDES):
    np.testing.assert_allclose(column(batch, "latitude"), column(SENT, "latitude"), 0, 1e-9)
    for side in sides:
        assert batch[side].equals(SENT[side])
        assert set(column(batch, f"{side}_range_m")) == {20}


def test_a_track_is_spread_over_the_rows(read):
    recording, batch = read(ENDS)
    assert_as_sent(batch)
    np.testing.assert_array_equal(column(batch, "time_us"), column(SENT, "time_us"))
    assert not column(batch, "ground_range").any()
    assert "top row" in recording.notes[0]


def test_nmea_beside_the_image(read):
    lines = (sentences(START_US + k * 10**6, 53.47 + k * 1e-5, 14.66, 9.0) for k in range(5))
    assert_as_sent(read(b"".join(lines).decode(), kind=".nmea")[1])


def test_rows_may_be_named_and_run_upward(read):
    table = "row,time,lat,lon,range (ft)\n40,1780304400,53.47,14.66,65.6168\n"
    table += "0,1780304404,53.47004,14.66,\n"
    assert_as_sent(read(table, IMAGE[::-1], range_m=None)[1])


def test_rows_beyond_the_table_are_counted(read):
    recording, batch = read("row,t,lat,lon\n0,0,53.47,14.66\n30,3,53.47003,14.66\n")
    assert (len(batch), recording.skipped.total()) == (31, 10)


def test_a_table_without_times(read):
    recording, batch = read("lat,lon\n" + "".join(f"{53.47 + k * 1e-6},14.66\n" for k in range(41)))
    assert_as_sent(batch)
    assert np.ptp(column(batch, "time_us")) / 1e6 == pytest.approx(4.45 / 1.5, rel=0.05)
    assert "no times" in recording.notes[0]


def test_one_table_for_several_images(read):
    lines = ENDS.splitlines()
    table = [
        f"file,{lines[0]}",
        *(f"img/A.png,{line}" for line in lines[1:]),
        "b.png,2026-06-01 10:00:00,1,1",
    ]
    assert_as_sent(read("\n".join(table))[1])


@pytest.mark.parametrize(
    ("name", "side", "image"),
    [("line 3_Port.png", "port", PORT[:, ::-1]), ("x-stbd.tif", "starboard", STARBOARD)],
)
def test_an_image_of_one_side(read, name, side, image):
    _, batch = read(ENDS, image, name)
    assert_as_sent(batch, [side])
    assert not batch[SIDES[side == "port"]][0].as_py()


@pytest.mark.parametrize("name", ["export.bmp", "port of Szczecin.pgm"])
def test_other_names_mean_both_sides(read, name):
    assert_as_sent(read(ENDS, name=name)[1])


@pytest.mark.parametrize("name", ["a.JPG", "a.webp"])
def test_lossy_colour_images(read, name):
    _, batch = read(ENDS, np.dstack([IMAGE, IMAGE, IMAGE]), name)
    assert np.abs(echoes_of(batch, "port") - PORT).mean() < 10


def test_an_image_without_a_water_column_is_in_ground_range(read):
    _, batch = read(ENDS, np.hstack([PORT[:, :30:-1], STARBOARD[:, 31:]]))
    assert column(batch, "ground_range").all()


def test_a_dark_band_on_the_bed_is_not_a_water_column(read):
    side = np.random.default_rng(0).integers(90, 130, (len(IMAGE), 300), np.uint8)
    side[:, 120:140] //= 4  # the shadow of a ridge that runs beside the track
    assert column(read(ENDS, np.hstack([side[:, ::-1], side]))[1], "ground_range").all()
    side[:, 3:12] //= 2  # shallow water, after the pulse's ringing
    assert not column(read(ENDS, np.hstack([side[:, ::-1], side]))[1], "ground_range").any()


def test_what_is_missing_is_named(read, tmp_path):
    with pytest.raises(UserError, match=r"no scale.*--range"):
        read(ENDS, range_m=None)
    with pytest.raises(UserError, match="16 to 65,536 pixels wide"):
        read(ENDS, IMAGE[:, :8])
    write(tmp_path / "b.png", SENT).with_suffix(".csv").rename(tmp_path / "track.csv")
    with pytest.raises(UserError, match=r"no navigation.*--nav"):
        read_all(tmp_path / "b.png")
    assert_as_sent(read_all(tmp_path / "b.png", nav=str(tmp_path / "track.csv"))[1])

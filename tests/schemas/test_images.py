import cv2
import numpy as np
import pytest
from PIL import ExifTags, Image
from support.stills import save, seabed
from swathmap.schemas import images
from swathmap.schemas.errors import UserError
from swathmap.schemas.images import image_size, read_image

GREY = seabed((40, 60))
GREY[:2] = 255


@pytest.mark.parametrize(
    ("name", "pixels"),
    [
        ("colour.bmp", np.dstack([GREY] * 3)),
        ("alpha.png", np.dstack([GREY] * 3 + [np.full_like(GREY, 255)])),
        ("sixteen bit é.PNG", GREY.astype(np.uint16) * 257),
        ("twelve.tif", GREY.astype(np.uint16) * 16),
        ("float.tiff", GREY.astype(np.float32) / 255),
    ],
)
def test_every_depth_reads_as_the_same_grey(tmp_path, name, pixels):
    assert np.array_equal(read_image(save(tmp_path / name, pixels)), GREY)


def test_missing_data_in_a_raster_is_black_and_leaves_the_rest_alone(tmp_path):
    raster = GREY.astype(np.float32)
    raster[10], raster[11] = np.nan, -9999
    read = read_image(save(tmp_path / "a.tif", raster))
    assert not read[10:12].any()
    assert np.array_equal(read[12:], GREY[12:])


def test_a_few_strong_echoes_do_not_turn_the_seabed_black(tmp_path):
    linear = GREY.astype(np.uint16)
    linear[:2] = 60_000
    assert np.median(read_image(save(tmp_path / "a.png", linear))) >= 20


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif"])
def test_a_turned_picture_has_the_size_that_it_is_read_at(tmp_path, suffix):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    Image.fromarray(GREY).save(path := tmp_path / f"a{suffix}", exif=exif)
    assert read_image(path).shape[::-1] == image_size(path) == (40, 60)


def test_bad_files_are_named(tmp_path, monkeypatch):
    whole = cv2.imencode(".png", GREY)[1].tobytes()
    for content, cause in [(b"", "not an image"), (whole[:900], "damaged"), (whole, "limit")]:
        monkeypatch.setattr(images, "MAX_IMAGE_PIXELS", 100 if content is whole else 10_000)
        (tmp_path / "a.png").write_bytes(content)
        with pytest.raises(UserError, match=rf"a\.png.*{cause}"):
            read_image(tmp_path / "a.png")

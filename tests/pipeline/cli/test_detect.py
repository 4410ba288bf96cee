import json

import numpy as np
import pytest
from support.cli import swathmap
from support.stills import plant, save, seabed

ANOMALY = ("--model", "anomaly", "--pixel-size")


def test_json_lines_for_many_images_go_on_past_a_bad_one(tmp_path):
    image = seabed((200, 260))
    box = plant(image, 150, 60, "disc")
    save(tmp_path / "one é.png", image)
    save(tmp_path / "more/deep.TIF", image.astype(np.uint16) * 200)
    save(tmp_path / "more/empty.png", seabed((200, 260)))
    (tmp_path / "bad.png").write_text("not a picture")
    images = ("./one é.png", "bad.png", "more/*")
    done = swathmap("detect", *images, *ANOMALY, 0.036, "--json", cwd=tmp_path, check=False)
    lines = [json.loads(line) for line in done.stdout.splitlines()]
    assert [line["image"] for line in lines] == ["./one é.png", "more/deep.TIF"]
    for line in lines:
        assert list(line) == ["image", "label", "confidence", "box"]
        assert line["box"] == pytest.approx(box, abs=6)
    assert done.returncode == 1
    assert "bad.png is not an image" in done.stderr


def test_coarse_pixels_claim_nothing_and_say_so(tmp_path):
    image = seabed((100, 100))
    plant(image, 50, 50)
    done = swathmap("detect", save(tmp_path / "a.png", image), *ANOMALY, 2, "--json")
    assert not done.stdout
    assert "too coarse" in done.stderr


@pytest.mark.parametrize("size", ["0", "nan", "40"])
def test_an_impossible_pixel_size_is_refused(size):
    done = swathmap("detect", "a.png", "--pixel-size", size, check=False)
    assert done.returncode == 2
    assert "in metres" in done.stderr

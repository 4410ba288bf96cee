import pytest
from support.shared import ROOT
from swathmap.schemas.errors import UserError
from swathmap.schemas.settings import Settings, load_settings


def load(tmp_path, text, **overrides):
    (tmp_path / "s.toml").write_bytes(text.encode())
    return load_settings(tmp_path / "s.toml", **overrides)


@pytest.mark.parametrize(
    "text",
    [
        'layback_m = 12.5\nheading = "course"\ncrs = "EPSG:32633"\n',
        '\ufeffLayback = 12.5\r\n\r\nHEADING = " Course"\r\nCRS = 32633\r\n',
        '# river\nlayback-m = "12.5"\nheading = "course"\ncrs = "EPSG:32633"\n[Kafka]\na = 1',
    ],
)
def test_a_file_as_people_type_it(tmp_path, text):
    assert load(tmp_path, text) == Settings(layback_m=12.5, heading="course", crs="EPSG:32633")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("layback_m = 12,5", "line 1.*decimal point"),
        ("laybak_m = 3", "Did you mean layback_m"),
        ("layback = 3\nlayback_m = 4", "twice"),
        ("layback_m = nan", "layback_m cannot be nan"),
        ("h3_resolution = 16", "h3_resolution cannot be 16.*<= 15"),
        ("heading = 'compass'", "'auto' or 'course'"),
    ],
)
def test_a_mistake_is_named_with_its_file(tmp_path, text, cause):
    with pytest.raises(UserError, match=f"s.toml.*{cause}"):
        load(tmp_path, text)


def test_the_command_line_wins_and_paths_are_beside_the_file(tmp_path):
    (tmp_path / "track.csv").touch()
    found = load(
        tmp_path, "layback_m = 3\nrange_m = 30\nnav = 'track.csv'", layback_m=0, range_m=None
    )
    assert found == Settings(layback_m=0, range_m=30, nav=str(tmp_path / "track.csv"))


def test_every_setting_is_documented():
    page = (ROOT / "docs/settings.md").read_text()
    assert [name for name in Settings.__struct_fields__ if f"| `{name}` |" not in page] == []

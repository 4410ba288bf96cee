"""The package as users get it, away from the checkout."""

import json
import os
import subprocess
import sys

import pytest
from support.cli import swathmap
from support.plates import Line, batch
from support.shared import ROOT
from swathmap.schemas.formats.xtf import write_xtf


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize("kind", ["wheel", "git"])
def test_an_install_with_only_its_declared_dependencies_maps_a_recording(kind, tmp_path):
    if not (ROOT / ".git").exists():
        pytest.skip("not a git checkout")
    uv = [sys.executable, "-m", "uv", "--system-certs"]
    source = f"git+{ROOT.as_uri()}"
    if kind == "wheel":
        run("git", "clone", ROOT, tmp_path / "clone")
        run(*uv, "build", tmp_path / "clone", "--out-dir", tmp_path)
        (source,) = tmp_path.glob("*.whl")
    run(*uv, "venv", "--python", sys.executable, tmp_path / "env")
    scripts = tmp_path / "env" / ("Scripts" if os.name == "nt" else "bin")
    run(*uv, "pip", "install", "--python", tmp_path / "env", source)
    write_xtf(tmp_path / "line.xtf", [batch(Line().steady(20))])
    run(scripts / "swathmap", "process", "line.xtf", "--out", "survey", cwd=tmp_path)
    run(scripts / "swathmap", "export", "survey", "--to", "report.html", cwd=tmp_path)
    assert json.loads((tmp_path / "survey/summary.json").read_text())["searched_m2"] > 200
    tops = "import importlib.util as u; print([u.find_spec(n) for n in ('models', 'pipeline')])"
    assert run(scripts / "python", "-c", tops, cwd=tmp_path).strip() == "[None, None]"


def test_the_demo_ranks_the_body_first_above_a_fish_seen_once(tmp_path):
    done = swathmap("demo", "--speed", 1000, "--port", 0, cwd=tmp_path)
    printed = done.stdout
    assert "WARNING" not in done.stderr
    assert "The planted body is contact 1," in printed
    assert "The passing fish is contact" in printed
    features = json.loads((tmp_path / "demo-survey/contacts.geojson").read_text())["features"]
    body, *others = (feature["properties"] for feature in features)
    assert (body["label"], body["passes_detected"] >= 3) == ("body", True)
    assert any(o["passes_detected"] == 1 < o["passes_looked"] for o in others)
    assert (tmp_path / "demo-survey/map.png").exists()


def test_help_loads_no_heavy_library():
    code = "import sys, swathmap.pipeline.cli as c; c.build_app(); print(*sys.modules)"
    loaded = set(run(sys.executable, "-c", code).split())
    assert not loaded & {"numpy", "pyarrow", "apache_beam", "cv2", "onnxruntime"}

import hashlib
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import onnx
import pytest
from msgspec.structs import replace
from swathmap.models.dense import FEATURES, STAGES_KEY
from swathmap.models.detector import BUNDLED, CARD_KEY, load_detector, write_card
from swathmap.schemas.errors import UserError


def test_the_bundled_card_puts_body_first_and_carries_the_files_hash():
    card = load_detector().card
    assert list(card.labels) == ["body", "block", "cone", "sphere", "cylinder", "wreck"]
    assert card.sha256 == hashlib.sha256(BUNDLED.read_bytes()).hexdigest()


def test_the_bundled_weights_fit_in_five_megabytes():
    assert sum(path.stat().st_size for path in BUNDLED.parent.iterdir()) <= 5e6


def test_the_runtime_is_told_not_to_report_its_use_before_it_is_imported():
    code = (
        "import os, sys; os.environ.pop('ORT_DISABLE_TELEMETRY', None); import swathmap.models; "
        "print(os.environ['ORT_DISABLE_TELEMETRY'], 'onnxruntime' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == [
        "1",
        "False",
    ]


def test_threads_that_race_share_one_detector(tmp_path):
    path = tmp_path / "copy é.onnx"
    path.write_bytes(BUNDLED.read_bytes())
    with ThreadPoolExecutor(4) as pool:
        assert len({id(found) for found in pool.map(load_detector, [str(path)] * 4)}) == 1


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "A model is an ONNX file or one of: bundled"),
        (b"", "not a model that ONNX Runtime can load"),
        (b"PK\x03\x04 a PyTorch checkpoint", "not a model that ONNX Runtime can load"),
        (BUNDLED.read_bytes()[:100_000], "not a model that ONNX Runtime can load"),
        (FEATURES.read_bytes(), "no model card"),
    ],
    ids=["missing", "empty", "checkpoint", "truncated", "no card"],
)
def test_a_file_that_is_no_detector_is_named_with_the_cause(tmp_path, content, cause):
    path = tmp_path / "model.onnx"
    if content is not None:
        path.write_bytes(content)
    with pytest.raises(UserError, match=cause) as raised:
        load_detector(str(path))
    assert str(path) in str(raised.value)


@pytest.mark.parametrize(
    ("changes", "metadata", "cause"),
    [
        ({"kind": "future"}, {}, "its kind is 'future'"),
        ({"scales": ()}, {}, "needs labels"),
        ({}, {CARD_KEY: "{"}, "card is damaged"),
        ({}, {STAGES_KEY: "{"}, "does not hold those stages"),
        ({}, {STAGES_KEY: "[]"}, "does not list the labels"),
    ],
)
def test_a_card_that_does_not_fit_is_refused(tmp_path, changes, metadata, cause):
    model = onnx.load(BUNDLED)
    write_card(model, replace(load_detector().card, **changes))
    for entry in model.metadata_props:
        entry.value = metadata.get(entry.key, entry.value)
    onnx.save(model, tmp_path / "model.onnx")
    with pytest.raises(UserError, match=cause):
        load_detector(str(tmp_path / "model.onnx"))

"""What format version 1 stored must open in every later release. Never make these files again.

The survey is twelve simulated metres of one line, mapped live with `--model anomaly`.
"""

import json
import shutil
from pathlib import Path

import pytest
from support.cli import swathmap
from swathmap.pipeline.survey.fuser import Fuser
from swathmap.pipeline.survey.mapstore import read_map
from swathmap.pipeline.survey.outputs import write_outputs
from swathmap.pipeline.survey.store import Store
from swathmap.schemas.topics.features import decode_cells, decode_contact
from swathmap.schemas.topics.pings import decode_pings

STORED = Path(__file__).with_name("format-1")


@pytest.fixture
def survey(tmp_path):
    return shutil.copytree(STORED / "survey", tmp_path / "survey")


def test_the_store_opens_with_its_map_pictures_and_review(survey):
    with Store(survey) as store:
        Fuser(store).settle()
        found = read_map(store)
        summary = write_outputs(store, found)
    (contact,) = found.contacts
    assert (contact.status, contact.remarks) == ("confirmed", "by the buoy")
    assert (summary["pings"], summary["passes"], summary["cells"]) == (154, 1, 15)
    assert (survey / "mosaic.tif").stat().st_size > 10_000


def test_the_archive_is_mapped_again(survey, tmp_path):
    swathmap("process", survey, "--out", tmp_path / "again", "--model", "anomaly")
    (contact,) = json.loads((tmp_path / "again/contacts.geojson").read_text())["features"]
    assert contact["properties"]["remarks"] == "by the buoy"


def test_messages_decode():
    assert decode_pings((STORED / "pings.arrows").read_bytes())["number"].to_pylist() == [0, 1, 2]
    assert decode_contact((STORED / "contacts.json").read_bytes()).status == "confirmed"
    assert decode_cells([(STORED / "cells.json").read_bytes()])["passes_looked"].to_pylist() == [1]

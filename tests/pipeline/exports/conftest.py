import pytest
from support.surveys import make_survey, voyage


@pytest.fixture
def folder(tmp_path):
    return make_survey(tmp_path / "mill pond é", voyage())

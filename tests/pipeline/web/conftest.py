import httpx
import pytest
from support.surveys import make_survey, voyage
from swathmap.pipeline.web.server import serving


@pytest.fixture
def folder(tmp_path):
    return make_survey(tmp_path / "mill pond", voyage())


@pytest.fixture
def url(folder):
    with serving(folder, 0) as url:
        yield url


@pytest.fixture
def client(url):
    with httpx.Client(base_url=url, trust_env=False, timeout=120) as client:
        yield client

import subprocess
from types import SimpleNamespace

import pytest
from support import cluster as harness
from support.fleet import fleet, write_fleet
from support.flink import Flink
from support.servers import bare_environment


@pytest.fixture(scope="session")
def boats():
    return fleet()


@pytest.fixture(scope="session")
def recordings(boats, tmp_path_factory):
    return write_fleet(tmp_path_factory.mktemp("recordings"), boats)


@pytest.fixture(scope="session")
def installed():
    """The `bin` of an environment with nothing but the wheel and what it needs."""
    return harness.installed_wheel()


@pytest.fixture(scope="session")
def command(installed, tmp_path_factory):
    """Runs the installed command far from the checkout, with no credentials but those given."""
    elsewhere = tmp_path_factory.mktemp("elsewhere")

    def start(*arguments, variables=()):
        return subprocess.Popen(
            [installed / "swathmap", *map(str, arguments)],
            env=bare_environment(**dict(variables)),
            cwd=elsewhere,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )

    def run(*arguments, status=0, **options):
        with start(*arguments, **options) as process:
            try:
                output = process.communicate()[0]
            finally:
                process.kill()
        assert process.returncode == status, output
        return output

    return SimpleNamespace(start=start, run=run)


@pytest.fixture(scope="session")
def local_survey(command, recordings, tmp_path_factory):
    out = tmp_path_factory.mktemp("local") / "survey"
    command.run("process", recordings, "--out", out)
    return out


@pytest.fixture(scope="session")
def flink(tmp_path_factory):
    with Flink(tmp_path_factory.mktemp("flink")) as started:
        yield started


@pytest.fixture
def pool(flink, installed, tmp_path):
    with harness.workers(flink, tmp_path, installed / "python", bare_environment()) as started:
        yield started

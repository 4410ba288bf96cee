import subprocess
from types import SimpleNamespace

import pytest
from support import cluster as harness
from support.fleet import fleet, write_fleet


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
            env=harness.bare_environment(**harness.LAUNCHER_VARIABLES, **dict(variables)),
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


@pytest.fixture
def cluster(installed, tmp_path):
    with harness.cluster(tmp_path, installed / "python", harness.bare_environment()) as started:
        pool, options = started
        yield SimpleNamespace(pool=pool, options=options)

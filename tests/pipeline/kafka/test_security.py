"""SASL over TLS, on a broker and with a certificate that the tests make."""

import shutil
import subprocess

import pytest
from support.cli import swathmap
from support.kafka import Broker, free_port, read_topic, require_java
from support.relay import slow_link
from support.station import eventually, running, search, summary_of
from swathmap.pipeline.kafka.settings import KafkaSettings, load_kafka_settings
from swathmap.pipeline.kafka.topics import ensure_topics
from swathmap.schemas.errors import UserError
from swathmap.schemas.formats.archive import write_archive

PASSWORD = "made-up-for-this-test"


@pytest.fixture(scope="module")
def secured(tmp_path_factory):
    """The broker, its secure address, and a folder with its certificate."""
    require_java()
    folder, port = tmp_path_factory.mktemp("secure"), free_port()
    keytool = [shutil.which("keytool"), "-keystore", folder / "keys.p12", "-storepass", "changeit"]
    for step in (
        ["-genkeypair", "-keyalg", "EC", "-dname", "CN=broker", "-ext", "san=ip:127.0.0.1"],
        ["-exportcert", "-rfc", "-file", folder / "ca.pem"],
    ):
        subprocess.run([*keytool, *step], check=True, capture_output=True)
    login = "org.apache.kafka.common.security.plain.PlainLoginModule required"
    properties = {
        "ssl.keystore.location": folder / "keys.p12",
        "ssl.keystore.password": "changeit",
        "sasl.enabled.mechanisms": "PLAIN",
        "listener.name.sasl_ssl.plain.sasl.jaas.config": f'{login} user_boat="{PASSWORD}";',
    }
    with Broker(folder, listeners={"SASL_SSL": port}, properties=properties) as broker:
        address = f"127.0.0.1:{port}"
        # A new broker's first login can outlast the usual time-out.
        boat = {"username": "boat", "password": PASSWORD, "ca_file": str(folder / "ca.pem")}
        ensure_topics(KafkaSettings(servers=address, connect_timeout_s=120, **boat), "first")
        yield broker, address, folder


@pytest.fixture
def wrong_password(secured, monkeypatch):
    login = {"USERNAME": "boat", "PASSWORD": "hunter2", "CA_FILE": secured[2] / "ca.pem"}
    for name, value in login.items():
        monkeypatch.setenv(f"SWATHMAP_KAFKA_{name}", str(value))


def test_a_survey_runs_over_sasl_and_tls_and_the_password_is_left_nowhere(secured, tmp_path):
    broker, address, folder = secured
    config = folder / "station.toml"
    config.write_text(f'[kafka]\nusername = "boat"\npassword = "{PASSWORD}"\nca_file = "ca.pem"\n')
    write_archive(file := tmp_path / "pings.parquet", [search()[:600]])
    options, out = ("--kafka", address, "--survey", "pond", "--config", config), tmp_path / "out"
    runs = [
        swathmap("feed", file, *options),
        swathmap("stream", *options, "--out", out, "--until-idle", 0.3, "--model", "anomaly"),
    ]
    assert summary_of(out)["pings"] == 600
    assert read_topic(broker.address, "pond.cells")
    written = [path.read_bytes() for path in out.rglob("*") if path.is_file()]
    said = [(run.stdout + run.stderr).encode() for run in runs]
    assert not any(PASSWORD.encode() in text for text in written + said)
    assert PASSWORD not in repr(load_kafka_settings(address, config))


def patient_feed(port, folder):
    options = ("--kafka", f"127.0.0.1:{port}", "--survey", "pond", "--spool", folder / "spool")
    return running("feed", folder, "--follow", *options)


@pytest.mark.usefixtures("wrong_password")
def test_a_wrong_password_ends_even_a_patient_feed_with_a_clear_message(secured, tmp_path):
    with slow_link(port := free_port(), secured[1]), patient_feed(port, tmp_path) as feed:
        said = feed.ends(1)
    assert "refused the password of user 'boat'" in said
    assert "hunter2" not in said


@pytest.mark.usefixtures("wrong_password")
def test_a_feed_that_began_out_of_reach_tells_of_a_wrong_password_and_goes_on(secured, tmp_path):
    with patient_feed(port := free_port(), tmp_path) as feed:
        eventually(lambda: "No Kafka broker answered" in feed.said())
        with slow_link(port, secured[1]):
            eventually(lambda: "refused the password of user 'boat'" in feed.said())
        assert "Pings are kept meanwhile" in feed.said()
        assert feed.poll() is None


@pytest.mark.parametrize(
    ("table", "words"),
    [
        ('username = "boat"\npassword = "x"', "certificate that is not trusted"),
        (
            'username="a"\npassword="x"\nca_file="ca.pem"\nsasl_mechanism="scram-sha-512"',
            "expects SASL_SSL with SCRAM-SHA-512",
        ),
        ("connect_timeout_s = 0.3", "that it expects PLAINTEXT"),
        ('username = "boat"', "needs a username and a password"),
        ('ca_file = "absent.pem"', "absent.pem cannot be used for TLS"),
        ('pasword = "x"', "unknown field `pasword`"),
    ],
)
def test_a_wrong_setting_is_named(secured, table, words):
    _, address, folder = secured
    (config := folder / "wrong.toml").write_text(f"[kafka]\n{table}\n")
    with pytest.raises(UserError, match=words):
        ensure_topics(load_kafka_settings(address, config), "pond")

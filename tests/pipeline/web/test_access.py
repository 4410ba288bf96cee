import re
import signal
import socket
import subprocess

import httpx
import pytest
from support.cli import SWATHMAP, swathmap
from support.surveys import contacts_of
from swathmap.pipeline.web.access import choose_token
from swathmap.pipeline.web.server import serving
from swathmap.schemas.errors import UserError

TOKEN = "a-long-enough-token"
PATHS = ("", "static/main.js", "api/contacts", "export/contacts.gpx", "mosaic/1/0/0")


def test_only_loopback_may_go_without_a_token():
    assert [choose_token(host, None) for host in ("127.0.0.1", "::1", "LocalHost")] == [None] * 3
    made = {choose_token(host, "") for host in ("0.0.0.0", "::", "", "192.168.1.5", "laptop")}
    assert len(made) == 5
    assert all(len(token) >= 16 for token in made)
    with pytest.raises(UserError, match="12 to 200"):
        choose_token("0.0.0.0", "1234")


def test_a_token_guards_everything_and_leaves_the_address(folder):
    with (
        serving(folder, 0, token=TOKEN) as url,
        httpx.Client(trust_env=False, timeout=120) as client,
    ):
        root = url.removesuffix(f"?token={TOKEN}")
        for wrong in ("", "?token=", "?token=wrong-é"):
            assert {client.get(root + path + wrong).status_code for path in PATHS} == {401}
        assert client.post(root + "api/reviews", json={"id": "x"}).status_code == 401
        assert client.get(root, headers={"authorization": f"Bearer {TOKEN}"}).status_code == 200

        welcome = client.get(url, follow_redirects=True)
        assert str(welcome.url) == root
        assert "HttpOnly" in welcome.history[0].headers["set-cookie"]
        assert {client.get(root + path).status_code for path in PATHS} == {200}


def test_other_sites_can_neither_read_nor_change_it(client, folder):
    change = {"id": contacts_of(folder)[0].id, "status": "rejected"}
    for headers in (
        {"host": "other.example"},
        {"host": "127.0.0.1.other.example"},
        {"host": "[bad"},
        {"origin": "http://other.example"},
        {"origin": "http://127.0.0.1:1"},
        {"origin": "null"},
        {"sec-fetch-site": "cross-site"},
        {"sec-fetch-site": "same-site"},
    ):
        assert client.get("api/contacts", headers=headers).status_code == 403, headers
        assert client.post("api/reviews", json=change, headers=headers).status_code == 403, headers
    as_form = client.post("api/reviews", json=change, headers={"content-type": "text/plain"})
    assert as_form.status_code == 415
    assert contacts_of(folder)[0].status == "unreviewed"

    linked = client.get("", headers={"sec-fetch-site": "cross-site"})
    assert linked.status_code == 200
    assert "frame-ancestors 'none'" in linked.headers["content-security-policy"]
    assert not re.search("unsafe|http|[*]", linked.headers["content-security-policy"])
    assert client.get("static/%2e%2e/access.py").status_code == 404


def test_the_command_serves_on_loopback_until_it_is_stopped(folder):
    command = [SWATHMAP, "serve", folder, "--port", "0"]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as run:
        try:
            url = re.search(r"http://127\.0\.0\.1:\d+/", run.stdout.readline())[0]
            status = httpx.get(url + "api/status", trust_env=False, timeout=120).json()
        finally:
            run.send_signal(signal.SIGINT)
        assert (run.wait(60), run.stderr.read()) == (0, "")
    assert (status["passes"], status["contacts"], status["live"]) == (4, 3, False)


def test_mistakes_are_named(folder, tmp_path):
    assert "--kafka and --survey" in swathmap("serve", "--survey", "x", check=False).stderr
    with socket.create_server(("127.0.0.1", 0)) as taken:
        for place, port, options, cause in (
            (tmp_path, 0, {}, "not a survey folder"),
            (folder, taken.getsockname()[1], {}, "another --port"),
            (folder, 0, {"basemap": "chart.png"}, "MBTiles"),
            (folder, 0, {"basemap": "https://tiles.example/; script-src *"}, "must look like"),
            (folder, 0, {"area": str(tmp_path / "none.kml")}, "none.kml"),
        ):
            with pytest.raises(UserError, match=cause), serving(place, port, **options):
                pass

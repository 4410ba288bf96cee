import os
import random
import socket
import threading
import time
from contextlib import ExitStack, closing

import numpy as np
import pyarrow as pa
import pytest
from support.kafka import free_port
from support.station import pieces, search
from swathmap.pipeline.live import files, sources
from swathmap.pipeline.live.devices import Navigation, Sonar, omniscan
from swathmap.pipeline.live.files import recordings
from swathmap.pipeline.live.following import followed
from swathmap.pipeline.live.sources import Delivery, bundled, replay
from swathmap.schemas.formats import open_recording, read_pings
from swathmap.schemas.formats.nmea import sentences
from swathmap.schemas.formats.omniscan import omniscan_packets
from swathmap.schemas.formats.xtf import write_xtf
from swathmap.schemas.pings import column, ping_batch
from swathmap.schemas.settings import Settings


def xtf(path, batch):
    write_xtf(path, [batch])
    os.utime(path, (0, 0))
    return path


def numbers(deliveries):
    return [n for d in deliveries for batch in d.batches for n in column(batch, "number").tolist()]


def vessels(deliveries):
    return {name.as_py() for d in deliveries for b in d.batches for name in b.column("vessel")}


def until(deliveries, enough):
    """Reads a source that does not end."""
    found, deadline = [], time.monotonic() + 60
    while not enough(found):
        assert time.monotonic() < deadline
        found.append(next(deliveries))
    return found


def test_a_replay_keeps_time_but_does_not_wait_out_a_gap(monkeypatch):
    now = [0.0]
    monkeypatch.setattr(time, "monotonic", lambda: now[0])
    monkeypatch.setattr(time, "sleep", lambda seconds: now.__setitem__(0, now[0] + seconds))
    seconds = np.concatenate([np.arange(0, 20, 0.05), np.arange(9000, 9020, 0.05)])
    batch = ping_batch(time_us=(seconds + 1e9) * 1e6, number=np.arange(800))
    sent = {n: now[0] for d in replay(pieces(batch, 77), 2)({}) for n in numbers([d])}
    assert list(sent) == list(range(800))
    assert sent[399] == pytest.approx(10, abs=2 * sources.STEP_S)
    assert sent[799] == pytest.approx(23, abs=0.5)


def test_a_trickle_is_bundled_but_a_ping_that_closes_a_window_never_waits(monkeypatch):
    now = [0.0]
    monkeypatch.setattr(time, "monotonic", lambda: now[0])
    monkeypatch.setattr(time, "sleep", lambda seconds: now.__setitem__(0, now[0] + seconds))
    batch = ping_batch(time_us=6 * 10**14 + np.arange(1000) * 20_000, number=np.arange(1000))
    sent = {n: now[0] for d in bundled(replay([batch], 1)({})) for n in numbers([d])}
    assert list(sent) == list(range(1000))
    assert len(set(sent.values())) < 50
    assert sent[600] - sent[300] == pytest.approx(6)
    assert sent[300] == pytest.approx(6)


def test_unnamed_boats_stay_apart_and_one_boats_lines_stay_together(tmp_path):
    for name in "ab":
        (tmp_path / name).mkdir()
    first = xtf(tmp_path / "a" / "line.xtf", search()[:200])
    xtf(tmp_path / "a" / "next.xtf", search()[200:400])
    other = xtf(tmp_path / "b" / "line.xtf", search(seed=1)[:200])

    def named(path, vessel=None):
        return vessels(recordings([str(path)], Settings(), vessel, None)({}))

    assert named(first) != named(other)
    assert named(tmp_path / "a") == named(first)
    assert named(first, "Kestrel") == {"Kestrel"}


def test_a_file_that_is_still_being_written_is_followed_unasked(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "QUIET_S", 0.5)
    whole, path = xtf(tmp_path / "whole.xtf", search()[:300]).read_bytes(), tmp_path / "live.xtf"
    path.write_bytes(whole[:100_000])
    deliveries = recordings([str(path)], Settings(), "a", None)({})
    found = [next(deliveries)]
    with path.open("ab") as file:
        file.write(whole[100_000:])
    assert numbers([*found, *deliveries]) == numbers([Delivery([search()[:300]])])


def test_a_watched_folder_gives_each_ping_once_through_torn_writes_and_a_restart(tmp_path):
    lines = [xtf(tmp_path / f"{k}.xtf", part) for k, part in enumerate(pieces(search()[:400], 200))]
    expected = pa.concat_batches([b for line in lines for b in read_pings(open_recording(line))])
    (folder := tmp_path / "sonar").mkdir()
    source, rng, found, places = followed([str(folder)], Settings(), None), random.Random(0), [], {}
    for count, line in enumerate(lines, 1):
        with closing(source(places)) as deliveries, (folder / line.name).open("wb", 0) as file:
            rest = line.read_bytes()
            while rest:
                cut = rng.choice([300, 30_000, 70_001])
                file.write(rest[:cut])
                rest = rest[cut:]
                found.append(next(deliveries))
            wanted = 200 * count - len(numbers(found))
            found += until(deliveries, lambda more, wanted=wanted: len(numbers(more)) >= wanted)
        places = {key: place for d in found for key, place in d.places.items()}
    read = pa.concat_batches([batch for d in found for batch in d.batches])
    assert str(read.drop_columns("vessel")[::9].to_pydict()) == str(
        expected.drop_columns("vessel")[::9].to_pydict()
    )
    assert numbers(found) == column(expected, "number").tolist()
    assert len(vessels(found)) == 1


def test_a_followed_file_that_is_begun_again_is_read_from_its_start(tmp_path):
    path = xtf(tmp_path / "line.xtf", search()[:200])
    with closing(followed([str(path)], Settings(), "a")({})) as deliveries:
        until(deliveries, lambda found: len(numbers(found)) == 200)
        xtf(path, second := search()[500:600])
        found = until(deliveries, lambda found: len(numbers(found)) >= 100)
    assert numbers(found) == column(second, "number").tolist()


def test_a_ping_takes_the_fix_of_its_own_moment_through_a_stalled_link():
    navigation, delivery, utc_us, boot_us = Navigation(), Delivery(), 1_800_000_000_000_000, 10**15
    sonar, held = Sonar("a", navigation), []
    for index, packet in enumerate(omniscan_packets([search()[:300]], logged=False)):
        second, now_us = index // 20, boot_us + index * 50_000
        if index % 20 == 0 and second < 10:
            navigation.hear(
                now_us, sentences(utc_us + second * 10**6, 50 + second, 4, 90), delivery
            )
        held.append((now_us, packet))
        if not 60 <= index < 140:  # four seconds of pings come at once
            sonar.hear([(now_us, data) for _, data in held], delivery)
            held = []
    pings = pa.concat_batches(delivery.batches)
    seconds = (column(pings, "time_us") - utc_us) / 1e6
    np.testing.assert_allclose(seconds, np.arange(300) / 20)
    latitude = column(pings, "latitude")
    np.testing.assert_allclose(latitude[:240], 50 + np.minimum(seconds[:240] // 1, 9))
    assert np.isnan(latitude[241:]).all(), "a GPS that has gone quiet gives no position"


def instrument(kind, stack):
    """An address for the product, and a function that sends to it."""
    if kind == "serial":
        ours, theirs = os.openpty()
        stack.callback(os.close, ours)
        stack.callback(os.close, theirs)
        return f"{os.ttyname(theirs)}@38400", lambda data: os.write(ours, data)
    if kind == "udp":
        sender, port = stack.enter_context(socket.socket(type=socket.SOCK_DGRAM)), free_port()
        return f"udp://127.0.0.1:{port}", lambda data: sender.sendto(data, ("127.0.0.1", port))
    listener, peers = stack.enter_context(socket.create_server(("127.0.0.1", 0))), []

    def send(data):
        if not peers:
            listener.accept()[0].close()  # the first call is dropped, so it must dial again
            peers.append(stack.enter_context(listener.accept()[0]))
        peers[0].sendall(data)

    return f"tcp://127.0.0.1:{listener.getsockname()[1]}", send


@pytest.mark.parametrize(("sonar", "gps"), [("tcp", "udp"), ("udp", "serial"), ("udp", "tcp")])
def test_an_omniscan_is_joined_with_nmea_over_each_link(sonar, gps):
    done = threading.Event()
    with ExitStack() as stack:
        (address, ping), (nmea, fix) = instrument(sonar, stack), instrument(gps, stack)

        def sail():
            for packet in omniscan_packets([search()], logged=False):
                fix(sentences(time.time_ns() // 1000, 53.5, -9.25, 45))
                ping(packet)
                if done.wait(0.05):
                    return

        def located(found):
            return [b for d in found for b in d.batches if np.isfinite(column(b, "latitude")).all()]

        deliveries = stack.enter_context(closing(omniscan([address], nmea, None)({})))
        (boat := threading.Thread(target=sail, daemon=True)).start()
        found = until(deliveries, lambda found: len(located(found)) > 3)
        done.set()
        boat.join()
    last = located(found)[-1].to_pylist()[-1]
    assert (last["latitude"], last["longitude"], last["heading_deg"]) == (53.5, -9.25, 45)
    assert len(last["port"]) == len(last["starboard"]) == 512 * last["sample_bytes"]
    assert last["vessel"] == found[0].places["vessel"].decode()

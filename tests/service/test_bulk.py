"""Results that we frame ourselves, as a real broker and paho read them."""

import shutil
import signal
import subprocess
import time

import pytest

from plantwatch_agent.adapters.broker import Connector
from plantwatch_agent.adapters.link import Link
from plantwatch_agent.config import Broker
from tests.support.broker import HOST, free_port, needs_mosquitto, wait_for
from tests.support.broker import Broker as Mosquitto


@needs_mosquitto
@pytest.mark.parametrize("protocol", ["3.1.1", "5"])
def test_results_of_any_length_arrive_whole_among_other_packets_through_a_stall(broker, protocol):
    send_through_a_stall(broker, Broker(port=broker.port, protocol=protocol))


@needs_mosquitto
@pytest.mark.skipif(not shutil.which("openssl"), reason="needs it")
def test_they_do_so_over_tls_which_writes_a_record_at_a_time(tmp_path):
    command = (
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=broker"
    )
    command += f" -keyout key -out crt -addext subjectAltName=IP:{HOST}"
    subprocess.run(command.split(), cwd=tmp_path, check=True, capture_output=True)
    port, files = free_port(), f"certfile {tmp_path / 'crt'}\nkeyfile {tmp_path / 'key'}"
    with Mosquitto(tmp_path, f"allow_anonymous true\nlistener {port} {HOST}\n{files}") as broker:
        send_through_a_stall(broker, Broker(port=port, ca_file=tmp_path / "crt"))


def send_through_a_stall(broker, settings):
    client = broker.client("结果/#")
    link = Link(Connector(settings), "bulk", ("will", b""), lambda: None)

    def turn(done):
        link.maintain(time.monotonic())
        link.flush()
        link.read()
        return done()

    wait_for(lambda: turn(lambda: link.subscribed))
    payloads = [b"x" * size for size in (1, *range(110, 125), *range(16_365, 16_380), 2_100_000)]
    broker.process.send_signal(signal.SIGSTOP)
    for number in range(6):
        link.send("结果/bulk", payloads)
        link.deliver("结果/other", b"%d" % number)
        link.flush()
    assert link.congested
    broker.process.send_signal(signal.SIGCONT)
    wait_for(lambda: turn(lambda: len(client.messages) == 6 * len(payloads) + 6))
    assert [m.payload for m in client.messages if m.topic == "结果/bulk"] == 6 * payloads
    assert client.received("结果/other") == list(range(6))
    link.close()

"""Results that we frame ourselves, as a real broker and paho read them."""

import signal
import time

import pytest

from plantwatch_agent.adapters.broker import Connector
from plantwatch_agent.adapters.link import Link
from plantwatch_agent.config import Broker
from tests.support.broker import needs_mosquitto, wait_for


@needs_mosquitto
@pytest.mark.parametrize("protocol", ["3.1.1", "5"])
def test_results_of_any_length_arrive_whole_among_other_packets_through_a_stall(broker, protocol):
    client = broker.client("结果/#")
    connector = Connector(Broker(port=broker.port, protocol=protocol))
    link = Link(connector, "bulk", ("will", b""), lambda: None)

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

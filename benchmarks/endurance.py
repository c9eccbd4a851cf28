"""Five million rows through Mosquitto and the agent: its memory, and what it writes to disk.

The asset has 52 sensors at 1 Hz and a soft sensor, on default settings, with a lab result each hour
and an alarm every three. It takes about ten minutes, and 1 GB in the temporary folder.

A day's writing is measured with time compressed: after every two minutes' worth of rows the agent
is asked for the write that its timer would make. The bytes are the kernel's count for the process,
which takes in SQLite's journals but not the file system's own.
"""

import json
import sys
import tempfile
from pathlib import Path

import psutil

from benchmarks.measure import print_table
from benchmarks.rig import NAMES, peak_mib, rows, train
from plantwatch_agent.adapters.control import ask
from plantwatch_agent.adapters.history import BATCH_SECONDS
from tests.support.agent import Agent, asset_config
from tests.support.broker import MOSQUITTO, Broker
from tests.support.plants import START

ROWS, STAGES = 5_000_000, 10
DAY, LAB_EVERY, FAULT_EVERY, FAULT_ROWS = 86_400, 3600, 10_800, 100
BURST = 2000  # rows sent before waiting for the agent
MOST_GROWTH_MIB = 2.0  # from the first stage to the last


class Feed:
    def __init__(self, broker, agent):
        self.sent = 0
        self._publish, self._agent = broker.client().paho.publish, agent
        data = rows(FAULT_EVERY, 1)
        for row in data[-FAULT_ROWS:]:
            row["s7"] += 5
        self._cells = [json.dumps({name: row[name] for name in NAMES})[1:] for row in data]

    def send(self, count):
        """Return once the agent has scored them."""
        for number in range(self.sent, self.sent + count):
            at = START + number
            self._publish("plant/reactor", f'{{"time": {at}, {self._cells[number % FAULT_EVERY]}')
            if number % LAB_EVERY == LAB_EVERY - 1:
                self._publish("plantwatch/reactor/lab", json.dumps({"time": at - 600, "y": 0}))
        self.sent += count
        self._agent.wait(lambda status: status["counters"]["rows"] == self.sent)


def megabytes_a_day(feed, agent):
    counters, batch = psutil.Process(agent.process.pid).io_counters, int(BATCH_SECONDS)
    ask(agent.state, {"action": "flush"})
    before = counters().write_bytes
    for _ in range(DAY // batch):
        feed.send(batch)
        ask(agent.state, {"action": "flush"})
    return f"{(counters().write_bytes - before) / 1e6:.0f} MB"


def main() -> None:
    if not MOSQUITTO:
        sys.exit("This benchmark needs Mosquitto: apt install mosquitto")
    with tempfile.TemporaryDirectory() as name, Broker(folder := Path(name)) as broker:
        agent = Agent(folder, broker.port, asset_config(train(folder, 1.0, "--target", "y")))
        try:
            measure(broker, agent)
        finally:
            agent.stop()


def measure(broker, agent):
    agent.wait()
    events, process = broker.client("plantwatch/reactor/events"), psutil.Process(agent.process.pid)
    feed, stages, resident = Feed(broker, agent), [], []
    days = [("The first day", megabytes_a_day(feed, agent))]
    for end in range(ROWS // STAGES, ROWS + 1, ROWS // STAGES):
        while feed.sent < end:
            feed.send(min(BURST, end - feed.sent))
        resident.append(process.memory_info().rss / 2**20)
        stored = sum(file.stat().st_size for file in agent.state.rglob("*.sqlite")) / 1e6
        memory = (f"{mib:.1f} MiB" for mib in (resident[-1], peak_mib(process)))
        stages.append(
            (f"{end:,}", len(events.messages), *memory, process.num_fds(), f"{stored:.0f} MB")
        )
        print(f"{end:,} rows", file=sys.stderr)
    days.append(("A day with the history at its bound", megabytes_a_day(feed, agent)))
    header = ["Rows", "Events", "Memory", "Peak", "Open files", "Stored"]
    print_table("Endurance, 52 sensors and a soft sensor", header, stages)
    print_table("Written to disk at 1 Hz", ["", "Bytes"], days)
    if resident[-1] - resident[0] > MOST_GROWTH_MIB:
        sys.exit("Memory was not flat.")


if __name__ == "__main__":
    main()

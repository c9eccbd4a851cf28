"""Random kills of the agent and the broker, and cuts of the link, while alarms come and go.

The truth is a script that never looks at the agent's alarms. The plant is by turns healthy and
faulty, each phase lasting until enough of its rows have been scored. So each phase after the first
must bring exactly one transition, dated within it; and each operator's action that the agent said
it had done, exactly one event.
"""

import json
import random
import signal
import threading
import time
from collections import Counter
from contextlib import suppress
from itertools import count, pairwise

from plantwatch_agent.adapters.control import AgentNotRunning, ask
from plantwatch_agent.core.silence import LEAST_PATIENCE
from plantwatch_agent.core.times import iso
from tests.reliability.proxy import Proxy
from tests.support.agent import Agent, asset_config
from tests.support.broker import Broker, wait_for
from tests.support.plants import START, linear_plant, plantwatch, write_csv

NAMES = [f"s{column}" for column in range(8)]
PHASE_ROWS = 80
FAULTS = ("agent killed", "broker killed", "link cut")
MOMENTS = ("any", "event", "confirmation")  # the last two are traps of the proxy's
SHORT_DELAYS = 'time_field = "time"\n[asset.alarms]\non_delay = 3\noff_delay = 3'

_CALM = (50 + (linear_plant(5000, len(NAMES), seed=1) - 50) / 2).round(3).tolist()


def train(folder):
    values = linear_plant(2000, len(NAMES)).round(3).tolist()
    rows = [_row(number, cells) for number, cells in enumerate(values)]
    plantwatch("train", write_csv(folder / "history.csv", rows), "-o", folder / "model.onnx")
    return folder / "model.onnx"


def reading(number, faulty):
    """A row well inside the limits, or well outside: chance has no part in its alarms."""
    there_and_back = abs((number + len(_CALM) - 1) % (2 * len(_CALM) - 2) - len(_CALM) + 1)
    first, *rest = _CALM[there_and_back]
    return _row(number, [first + 8 * faulty, *rest])


def send(client, numbers, faulty=False):
    for number in numbers:
        client.publish("plant/reactor", reading(number, faulty))


def _row(number, cells):
    return {"time": iso(START + number), **dict(zip(NAMES, cells, strict=True))}


class Plant(threading.Thread):
    """Publishes readings straight to the broker."""

    def __init__(self, client):
        super().__init__(daemon=True)
        self.phases = [iso(START)]  # when each began; the odd ones are faulty
        self.longest_silence = 0.0
        self.ending = False
        self._client, self._scored, self._heard = client, Counter(), time.monotonic()

    def on_score(self, connection, score):
        now = time.monotonic()
        self.longest_silence, self._heard = max(self.longest_silence, now - self._heard), now
        phase = len(self.phases) - 1
        self._scored[phase, connection] += score["time"] >= self.phases[phase]

    def run(self):
        for number in count():
            while not self._client.paho.is_connected():
                time.sleep(0.02)
            phase = len(self.phases) - 1
            row = json.dumps(reading(number, phase % 2))
            self._client.paho.publish("plant/reactor", row, qos=1)
            if any(p == phase and n >= PHASE_ROWS for (p, _), n in list(self._scored.items())):
                if self.ending:
                    return
                self.phases.append(iso(START + number + 1))
                self._scored.clear()
            time.sleep(0.004)


class Ordeal:
    def __init__(self, folder, model, faults, seed):
        self.faults, self.actions = Counter(), []
        self._random = random.Random(seed)
        with (
            Broker(folder) as self._broker,
            Proxy(self._broker.port) as self._proxy,
            Agent(folder, self._proxy.port, asset_config(model, more=SHORT_DELAYS)) as self._agent,
        ):
            self._agent.wait()
            self.plant = Plant(self._broker.client())
            self._proxy.on_score = self.plant.on_score
            self.plant.start()
            plan = [(FAULTS[n % 3], MOMENTS[n // 3 % 3]) for n in range(faults)]
            for fault, moment in self._random.sample(plan, faults):
                self._strike(fault, moment)
            self.plant.ending = True
            wait_for(lambda: not self.plant.is_alive(), 120)
            self._agent.wait(lambda status: not status["counters"]["outbox"])
            topic = "plantwatch/reactor/alarm/process"
            self.retained = self._broker.client(topic).wait(topic)[0]
            self.confirmed = self._proxy.confirmed
        self.events = list({event["seq"]: event for event in self.confirmed}.values())

    def breaches(self):
        """How often each promise was broken."""
        numbers = [event["seq"] for event in self.confirmed]
        last = max([self.retained["seq"], *numbers])
        lost, false = self._transitions()
        done = Counter(event["by"] for event in self.events if "by" in event)
        kinds = Counter(event["kind"] for event in self.events if "by" not in event)
        silent = self.plant.longest_silence > LEAST_PATIENCE - 1  # then a data alarm is true
        return {
            "events lost": lost + sum(not done[action] for action in self.actions),
            "gaps in seq": last - len(set(numbers)),
            "seq reused": len({json.dumps(event) for event in self.confirmed}) - len(self.events),
            "events out of order": sum(b < a for a, b in pairwise(numbers)),
            "false transitions": false
            + (kinds.total() - kinds["process"] - silent * kinds["data"])
            + (done.total() - len(done.keys() & set(self.actions))),
            "wrong retained states": int(self.retained["active"] == len(self.plant.phases) % 2),
        }

    def _transitions(self):
        """How many were missing, and how many should not have been."""
        seen = Counter(
            (sum(begin <= event["time"] for begin in self.plant.phases) - 1, event["event"])
            for event in self.events
            if event["kind"] == "process" and "by" not in event
        )
        due = Counter(
            (n, "raised" if n % 2 else "cleared") for n in range(1, len(self.plant.phases))
        )
        return (due - seen).total(), (seen - due).total()

    def _strike(self, fault, moment):
        proxy, chance = self._proxy, self._random
        if moment == "any":  # perhaps while the agent starts or connects
            time.sleep(chance.uniform(0, 1))
        else:
            proxy.sprung.clear()
            proxy.trap = moment
            assert proxy.sprung.wait(120), "no event came"
        if chance.random() < 0.5:
            self._operate()
        self.faults[fault] += 1
        if fault == "agent killed":
            assert self._agent.stop(signal.SIGKILL) == -signal.SIGKILL, self._agent.log
            proxy.cut()
            self._agent.start()
            return
        if fault == "broker killed":  # it forgets sessions and retained messages
            self._broker.kill()
        else:
            chance.choice([proxy.freeze, proxy.deafen])()
        time.sleep(chance.uniform(0, 0.3))
        self._operate()
        proxy.cut()
        if fault == "broker killed":
            self._broker.start()

    def _operate(self):
        name = f"action {len(self.actions)}"
        request = {"action": "shelve", "kind": "process", "seconds": 86_400, "by": name}
        with suppress(AgentNotRunning):
            ask(self._agent.state, request)
            self.actions.append(name)

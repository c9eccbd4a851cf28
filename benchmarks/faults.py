"""200 random kills of the agent or of Mosquitto, and cuts of the link between them.

`python -m benchmarks.faults [SEED]` takes some minutes, and fails if a promise was broken.
tests/reliability/ordeal.py says how the truth is known.
"""

import io
import sys
import tempfile
from contextlib import redirect_stdout
from pathlib import Path

from benchmarks.measure import print_table
from tests.reliability.ordeal import Ordeal, train
from tests.support.broker import MOSQUITTO

FAULTS = 200


def main(seed: int = 0) -> None:
    if not MOSQUITTO:
        sys.exit("This benchmark needs Mosquitto: apt install mosquitto")
    with tempfile.TemporaryDirectory() as name, redirect_stdout(io.StringIO()) as agent_log:
        ordeal = Ordeal(Path(name), train(Path(name)), FAULTS, seed)
    breaches = ordeal.breaches()
    counts = {
        **ordeal.faults,
        "transitions due": len(ordeal.plant.phases) - 1,
        "operator's actions": len(ordeal.actions),
        "events confirmed": len(ordeal.events),
        "sent twice, with the same seq": len(ordeal.confirmed) - len(ordeal.events),
        **breaches,
    }
    print_table(f"{FAULTS} faults, seed {seed}", ["", "Count"], counts.items())
    if any(breaches.values()):
        sys.exit(agent_log.getvalue())


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))

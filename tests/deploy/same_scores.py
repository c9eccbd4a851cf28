"""Compare the live scores of an agent under another Python with `plantwatch score` under this one.

python -m tests.deploy.same_scores PYTHON_COMMAND...
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks import rig
from benchmarks.measure import print_table
from tests.support.agent import asset_config
from tests.support.broker import Broker, wait_for
from tests.support.plants import plantwatch, reactor_rows, score, write_csv

ROWS = 600
TOLERANCE = 1e-3  # of a column's typical value; kernels are computed in single precision


def cases():
    """Each one's history, options for `train`, and rows with a fault."""
    history, rows = reactor_rows(2000), reactor_rows(ROWS, seed=1, fault=(300, 400))
    rows[100]["feed_temp"] = None
    for method in ("pls", "kpls", "lssvm"):
        yield f"reactor-{method}", history, ("--target", "conversion", "--method", method), rows
    rows = rig.rows(ROWS, 1)
    for row in rows[300:400]:
        row["s7"] += 4
    yield "52-sensors", rig.rows(5000, 0), (), rows


def live_scores(python, folder, feeds):
    with Broker(folder) as broker:
        config = folder / "plantwatch.toml"
        assets = (asset_config(f"{name}.onnx", name, f"plant/{name}") for name in feeds)
        config.write_text(f"[broker]\nport = {broker.port}\n{''.join(assets)}")
        client = broker.client("plantwatch/#")
        command = [*python, "-m", "plantwatch_agent", "run", "--config", config]
        with subprocess.Popen(command) as agent:
            try:
                wait_for(lambda: client.received("plantwatch/_agent/#"), 600)
                for name, rows in feeds.items():
                    for row in rows:
                        client.publish(f"plant/{name}", row)
                    yield name, client.wait(f"plantwatch/{name}/scores", ROWS)
            finally:
                agent.terminate()


def compare(there, here):
    """The largest relative difference of a number, and how many other cells differ."""
    worst, others = 0.0, 0
    for name in here.columns:
        a, b = there[name], here[name]
        if b.dtype.is_float():
            others += (a.is_null() != b.is_null()).sum()
            scale = np.maximum(b.abs().to_numpy(), b.abs().median())
            worst = max(worst, np.nanmax((a - b).abs().to_numpy() / scale))
        else:
            others += a.ne_missing(b).sum()
    return worst, others


def main(python):
    probe = [*python, "-c", "import platform; print(platform.machine(), end='')"]
    machine, found = subprocess.check_output(probe, text=True), []
    with tempfile.TemporaryDirectory() as scratch:
        folder, feeds, expected = Path(scratch), {}, {}
        for name, history, options, feeds[name] in cases():
            model, file = folder / f"{name}.onnx", folder / "rows.csv"
            plantwatch("train", write_csv(file, history), "-o", model, *options)
            expected[name] = score(model, write_csv(file, feeds[name]))
        for name, scores in live_scores(python, folder, feeds):
            there = pl.DataFrame(scores, infer_schema_length=None)
            found.append((name, there["alarm"].sum(), *compare(there, expected[name])))
    print_table(
        f"The agent on {machine} beside `score` on this machine, {ROWS} rows each",
        ["Model", "Rows in alarm", "Largest relative difference", "Other cells that differ"],
        [(name, alarms, f"{worst:.1e}", others) for name, alarms, worst, others in found],
    )
    sys.exit(any(not alarms or worst > TOLERANCE or others for _, alarms, worst, others in found))


if __name__ == "__main__":
    main(sys.argv[1:])

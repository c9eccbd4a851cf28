"""The agent through a real Mosquitto, on default settings, beside paho callback scripts."""

import shutil
import statistics
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil

from benchmarks.measure import print_table
from benchmarks.rig import NAMES, Rig, cpu_seconds, peak_mib, rows, train
from tests.support.agent import asset_config
from tests.support.broker import wait_for

ROUNDS = 3
ROWS = 15_000
LATENCY_ROWS = 400
ASSETS, ASSET_SECONDS = 200, 20


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        rig = Rig(Path(name))
        with rig.broker:
            model = train(rig.folder)
            backlog(rig, model)
            topics(rig, model)
            latency(rig, train(rig.folder, 0.1))
            footprint(rig, model)


def backlog(rig, model):
    data = rows(ROUNDS * ROWS, 1)
    with (
        rig.agent(asset_config(model)) as agent,
        rig.peer("onnxruntime") as onnx_script,
    ):
        ours, onnx = [], []
        for start in range(0, len(data), ROWS):
            part = data[start : start + ROWS]
            ours.append(cpu_a_row(rig, agent, "plant/reactor", part))
            onnx.append(cpu_a_row(rig, onnx_script, "plant/peer", part))
        found = [("plantwatch", ours, peak_mib(agent))]
        found.append(("script on onnxruntime, T² only", onnx, peak_mib(onnx_script)))
    with rig.peer("sklearn") as script:
        costs = [cpu_a_row(rig, script, "plant/peer", data[:2000]) for _ in range(ROUNDS)]
        found.append(("script on scikit-learn, T² only", costs, peak_mib(script)))
    base = statistics.median(ours)
    print_table(
        "A backlog of JSON rows, 52 sensors, a result for each",
        ["", "CPU a row", "Ratio", "Peak memory"],
        [
            (
                name,
                f"{(cost := statistics.median(costs)):.1f} µs",
                f"{cost / base:.2f}",
                f"{mib:.0f} MiB",
            )
            for name, costs, mib in found
        ],
    )


def cpu_a_row(rig, process, topic, data):
    return 1e6 * rig.backlog(process, ((topic, row) for row in data), len(data)) / len(data)


def topics(rig, model):
    data, size = rows(ROUNDS * 1000, 2), 1000

    def messages(root, part):
        for row in part:
            yield from ((f"{root}/{n}", {"time": row["time"], "value": row[n]}) for n in NAMES)
        yield "plant/peer/end", "end" * (root == "plant/peer")

    ours, bare = [], []
    config = asset_config(model, topic="plant/reactor/{sensor}")
    with rig.agent(config) as agent, rig.peer("count") as script:
        for start in range(0, len(data), size):
            part = data[start : start + size]
            ours.append(rig.backlog(agent, messages("plant/reactor", part), size))
            bare.append(rig.backlog(script, messages("plant/peer", part), 1))
    ours, bare = (1e6 * statistics.median(each) / (size * len(NAMES)) for each in (ours, bare))
    print_table(
        "One topic a sensor, each message with its time",
        ["plantwatch, CPU a message", "paho alone", "Ratio"],
        [(f"{ours:.1f} µs", f"{bare:.1f} µs", f"{ours / bare:.2f}")],
    )


def latency(rig, model):
    waits = {"plant/reactor": [], "plant/peer": []}
    with rig.agent(asset_config(model)), rig.peer("echo"):
        for row in rows(LATENCY_ROWS, 3, 0.1):
            for topic, found in waits.items():
                rig.results.clear()
                began = time.perf_counter()
                rig.send(topic, row)
                time.sleep(0.05)
                found.append(1000 * (wait_for(lambda: rig.results)[0] - began))
    print_table(
        "Message in to result out, at 10 rows a second",
        ["", "Median", "p99"],
        [
            (name, *(f"{np.percentile(found, q):.2f} ms" for q in (50, 99)))
            for name, found in zip(
                ("plantwatch", "script that echoes"), waits.values(), strict=True
            )
        ],
    )


def footprint(rig, model):
    found = [("One asset, idle", *load(rig, asset_config(model), 0, 10))]
    soft = train(rig.folder, 1.0, "--target", "y")
    config = asset_config(soft, "a0", "plant/a0")
    found.append(("One asset at 1 Hz, with a soft sensor", *load(rig, config, 1, 10)))
    copies = [shutil.copy(model, rig.folder / f"a{n}.onnx") for n in range(ASSETS)]
    config = "".join(asset_config(path, f"a{n}", f"plant/a{n}") for n, path in enumerate(copies))
    for when, spread in (("on one scan", 0), ("spread over the second", 1)):
        figures = load(rig, config, ASSETS, ASSET_SECONDS, spread)
        found.append((f"{ASSETS} assets at 1 Hz, {when}", *figures))
    header = ["", "Start to online", "Share of a core", "Wake-ups a second", "Peak memory"]
    print_table("Footprint, 52 sensors an asset", header, found)


def load(rig, config, assets, seconds, spread=1):
    """Spread over each second, few rows share a wake-up, and caches are cold: the costly case."""
    data = rows(3 * seconds, 4)
    with rig.agent(config) as agent:
        rig.results.clear()
        for row in data[: 2 * seconds]:  # past the warm-up
            for number in range(assets):
                rig.send(f"plant/a{number}", row)
        wait_for(lambda: len(rig.results) >= 2 * assets * seconds)
        switches = psutil.Process(agent.pid).num_ctx_switches
        began, cpu, woken = time.perf_counter(), cpu_seconds(agent), switches().voluntary
        for second, row in enumerate(data[2 * seconds :]):
            for number in range(assets):
                time.sleep(max(began + second + spread * number / assets - time.perf_counter(), 0))
                rig.send(f"plant/a{number}", row)
        time.sleep(max(began + seconds - time.perf_counter(), 0))
        wait_for(lambda: len(rig.results) >= 3 * assets * seconds)
        return (
            f"{rig.seconds_to_ready:.2f} s",
            f"{(cpu_seconds(agent) - cpu) / seconds:.1%}",
            f"{(switches().voluntary - woken) / seconds:.0f}",
            f"{peak_mib(agent):.0f} MiB",
        )


if __name__ == "__main__":
    main()

"""A Mosquitto with the agent or a peer script on it, and meters for both."""

import json
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import onnx.parser
import psutil

from plantwatch_agent.core.times import iso
from tests.support.agent import Agent
from tests.support.broker import MOSQUITTO, Broker, wait_for
from tests.support.plants import START, linear_plant, plantwatch, write_csv

SENSORS = 52
NAMES = [f"s{column}" for column in range(SENSORS)]

_T2_GRAPH = """<ir_version: 9, opset_import: ["": 19]>
t2 (float[1, 52] x) => (float[1, 1] t2) {
    centred = Sub(x, mean)
    z = Div(centred, scale)
    length = ReduceSumSquare(z, last)
    near = Gemm(z, landmarks, offsets)
    shrunk = Mul(length, gamma)
    exponent = Sub(near, shrunk)
    k = Exp(exponent)
    scores = Gemm(k, weights, bias)
    t2 = ReduceSumSquare(scores, last)
}"""


def rows(count, seed, period=1.0):
    values = linear_plant(count, SENSORS, seed).round(4).tolist()
    return [
        {"time": iso(START + number * period), **dict(zip(NAMES, row, strict=True))}
        for number, row in enumerate(values)
    ]


def train(folder, period=1.0, *options):
    """Train on defaults, and leave the same rows for the peers."""
    history, model = rows(5000, 0, period), folder / f"model-{period}-{len(options)}.onnx"
    values = np.array([[row[name] for name in NAMES] for row in history])
    np.save(folder / "history.npy", values)
    _export_peer(values, folder / "t2.onnx")
    if "--target" in options:
        history = [row | {"y": np.tanh(row["s0"] - 50) * row["s1"]} for row in history]
    plantwatch("train", write_csv(folder / "history.csv", history), "-o", model, *options)
    return model


def _export_peer(values, path):
    """scikit-learn's model as the leanest graph that gives its T²."""
    from sklearn.decomposition import PCA
    from sklearn.kernel_approximation import Nystroem

    z, gamma = (values - values.mean(0)) / values.std(0), 1 / SENSORS
    features = Nystroem(n_components=256, gamma=gamma, random_state=0).fit(z)
    pca = PCA(16).fit(features.transform(z))
    axes = pca.components_.T / np.sqrt(pca.explained_variance_)
    weights = {
        "mean": values.mean(0),
        "scale": values.std(0),
        "landmarks": 2 * gamma * features.components_.T,
        "offsets": -gamma * (features.components_**2).sum(1),
        "gamma": np.array(gamma),
        "weights": features.normalization_.T @ axes,
        "bias": -pca.mean_ @ axes,
    }
    arrays = {name: w.astype(np.float32) for name, w in weights.items()} | {"last": np.array([1])}
    model = onnx.parser.parse_model(_T2_GRAPH)
    model.graph.initializer.extend(onnx.numpy_helper.from_array(a, n) for n, a in arrays.items())
    onnx.save(model, path)


class Rig:
    def __init__(self, folder: Path):
        if not MOSQUITTO:
            sys.exit("This benchmark needs Mosquitto: apt install mosquitto")
        self.folder, self.broker = folder, Broker(folder)
        self.sender, self.results = self.broker.client(), []
        listener = self.broker.client()
        listener.paho.on_message = lambda *_: self.results.append(time.perf_counter())
        listener.paho.subscribe("plantwatch/+/scores")
        self._agents = 0

    @contextmanager
    def agent(self, sections):
        self._agents += 1
        began = time.perf_counter()
        agent = Agent(self.folder / f"agent{self._agents}", self.broker.port, sections)
        try:
            agent.wait()
            self.seconds_to_ready = time.perf_counter() - began
            yield agent.process
        finally:
            agent.stop()

    @contextmanager
    def peer(self, kind):
        script = Path(__file__).parent / "peers" / "callback.py"
        command = [sys.executable, script, kind, str(self.broker.port), self.folder]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
            try:
                assert process.stdout.readline() == b"ready\n"
                yield process
            finally:
                process.kill()

    def send(self, topic, payload):
        body = payload if isinstance(payload, str) else json.dumps(payload)
        return self.sender.paho.publish(topic, body)

    def backlog(self, process, messages, results):
        """The CPU seconds that a process takes over messages that waited for it."""
        process.send_signal(signal.SIGSTOP)
        for topic, payload in messages:
            sent = self.send(topic, payload)
        sent.wait_for_publish()
        self.results.clear()
        before = cpu_seconds(process)
        process.send_signal(signal.SIGCONT)
        wait_for(lambda: len(self.results) >= results, 600)
        return cpu_seconds(process) - before


def cpu_seconds(process):
    return sum(psutil.Process(process.pid).cpu_times()[:2])


def peak_mib(process):
    lines = Path(f"/proc/{process.pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith("VmHWM")) / 1024

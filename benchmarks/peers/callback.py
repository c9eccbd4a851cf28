"""The scripts that a user could write instead: one paho callback for each message.

python callback.py echo|count|sklearn|onnxruntime PORT FOLDER
"""

import json
import os
import socket
import sys

import paho.mqtt.client as mqtt

kind, port, folder = sys.argv[1], int(sys.argv[2]), sys.argv[3]
RESULTS = "plantwatch/peer/scores"

if kind in ("sklearn", "onnxruntime"):
    import numpy as np

    history = np.load(f"{folder}/history.npy")
    names = [f"s{column}" for column in range(history.shape[1])]

if kind == "sklearn":
    from sklearn.decomposition import PCA
    from sklearn.kernel_approximation import Nystroem
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    model = make_pipeline(StandardScaler(), Nystroem(n_components=256), PCA(16)).fit(history)
    variances = model[-1].explained_variance_

    def on_message(client, _, message):
        row = json.loads(message.payload)
        scores = model.transform(np.array([[row[name] for name in names]]))[0]
        t2 = float((scores**2 / variances).sum())
        client.publish(RESULTS, json.dumps({"time": row["time"], "t2": t2}))

elif kind == "onnxruntime":
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(f"{folder}/t2.onnx", options)

    def on_message(client, _, message):
        row = json.loads(message.payload)
        x = np.array([[row[name] for name in names]], np.float32)
        t2 = session.run(None, {"x": x})[0].item()
        client.publish(RESULTS, json.dumps({"time": row["time"], "t2": t2}))

elif kind == "echo":

    def on_message(client, _, message):
        client.publish(RESULTS, message.payload)

else:  # paho's bare cost: it only says when the last message has come

    def on_message(client, _, message):
        if message.payload == b"end":
            client.publish(RESULTS, b"{}")


def on_connect(client, *_):
    client.socket().setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    client.subscribe("plant/peer/#")


client = mqtt.Client(mqtt.CallbackAPIVersion.VERSION2)
client.on_connect, client.on_message = on_connect, on_message
client.on_subscribe = lambda *_: print("ready", flush=True)
client.connect("127.0.0.1", port)
client.loop_forever()

"""The real agent as a process."""

import json
import os
import signal
import subprocess
import sys

from plantwatch_agent.adapters.control import AgentNotRunning, ask
from tests.support.broker import wait_for


def asset_config(model, name="reactor", topic="plant/reactor", more='time_field = "time"'):
    model_line = f"model = {json.dumps(str(model))}" if model else ""
    return f'[[asset]]\nname = "{name}"\n{model_line}\ntopic = "{topic}"\n{more}\n'


class Agent:
    """`sections` is TOML that follows the broker's host and port."""

    def __init__(self, folder, port, sections, env=None):
        folder.mkdir(exist_ok=True)
        self.config, self.state = folder / "plantwatch.toml", folder / "state"
        self._log, self._port, self._env = folder / "agent.log", port, env or {}
        self.configure(sections)
        self.start()

    def configure(self, sections):
        head = f'state_dir = "state"\n[broker]\nhost = "127.0.0.1"\nport = {self._port}\n'
        self.config.write_text(head + sections, encoding="utf-8")

    def start(self):
        command = [sys.executable, "-m", "plantwatch_agent", "run", "--config", str(self.config)]
        with self._log.open("ab") as log:
            self.process = subprocess.Popen(command, stderr=log, env=os.environ | self._env)

    @property
    def log(self):
        return self._log.read_text()

    def status(self):
        assert self.process.poll() is None, self.log
        try:
            return ask(self.state, {"action": "status"})
        except AgentNotRunning:
            return None

    def wait(self, condition=lambda status: status["online"]):
        """The agent's status, once it meets the condition."""
        return wait_for(lambda: (status := self.status()) and condition(status) and status)

    def stop(self, number=signal.SIGTERM):
        self.process.send_signal(number)
        return self.process.wait(30)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop(signal.SIGKILL)
        print(self.log)

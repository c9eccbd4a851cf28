"""`backtest`, `export`, `refit` and `rollback`, as a user runs them."""

import io
import shutil
import signal
import subprocess
import sys

import numpy as np
import polars as pl
import pytest

from plantwatch_agent.adapters.history import HistoryStore
from plantwatch_agent.adapters.versions import locked
from plantwatch_agent.cli import main
from plantwatch_agent.core.aligner import Rows
from plantwatch_agent.core.times import iso
from plantwatch_trainer.tables.read import read_table
from tests.refit.device import time_of
from tests.refit.plants import flat_plant, ramp
from tests.support.agent import Agent, asset_config
from tests.support.plants import plantwatch

QUICK = ["--target", "y", "--method", "pls", "--train-rows", 500]
# It stops with the new model stored and both locks held, just short of replacing the ledger.
STALLING_REFIT = """
import sys
from plantwatch_agent.cli import main

def stall(event, arguments):
    if event == "os.rename" and str(arguments[1]).endswith("ledger.json"):
        print("stalled", flush=True)
        sys.stdin.read()

sys.addaudithook(stall)
main(["refit", "--config", sys.argv[1]])
"""


@pytest.fixture
def command(capfd):
    def run(*arguments, code=0):
        found = main(list(map(str, arguments)))
        printed = capfd.readouterr()
        assert found == code, printed.err
        return printed

    return run


def config_for(folder, model=None):
    file = folder / "plantwatch.toml"
    file.write_text(asset_config(model, "pump"))
    return file


def plant_file(path, rows=800, timed=True, changed_from=None):
    values = flat_plant(800, sensors=4)
    frame = pl.DataFrame(values, list("abcd")).with_columns(y=values[:, 0] + ramp(800, 500, 800, 3))
    if changed_from:
        frame = frame.with_columns(y=pl.col("y") + (pl.int_range(800) >= changed_from))
    if timed:
        frame = frame.insert_column(0, pl.Series("time", [iso(time_of(row)) for row in range(800)]))
    frame.head(rows).write_csv(path)
    return path


@pytest.mark.parametrize("timed", [True, False])
def test_backtest_scores_each_later_row_from_the_past_alone(tmp_path, command, timed):
    def backtest(**file):
        schedule = ["--refit-every", 150, "--lab-every", 5, "--lab-delay", 8]
        printed = command(
            "backtest", plant_file(tmp_path / "a.csv", timed=timed, **file), *QUICK, *schedule
        )
        assert "Refits: " in printed.err
        return pl.read_csv(io.StringIO(printed.out))

    whole, other = backtest(), backtest(rows=750, changed_from=700)
    assert (len(whole), whole["time"][0]) == (300, iso(time_of(500)) if timed else 501)
    assert whole["y"][-50:].mean() - flat_plant(800, sensors=4)[-50:, 0].mean() > 2.3
    # Row 700 is a sample, and its result arrives just before row 708 is scored.
    assert np.flatnonzero(np.abs(whole["y"][:250] - other["y"]) > 1e-9)[0] == 208
    np.testing.assert_allclose(whole["index"][:250], other["index"], rtol=1e-4)


@pytest.mark.parametrize(
    ("options", "said"),
    [
        (["--train-rows", 800], "has 800 rows"),
        (["--train-rows", 0], "--train-rows is 0"),
        (["--train-rows", 500, "--refit-every", -1], "--refit-every is -1"),
        (["--train-rows", 500, "--lab-every", 5], "--target"),
        ([*QUICK, "--lab-delay", 5], "--lab-every"),
    ],
)
def test_backtest_names_a_wrong_option(tmp_path, command, options, said):
    assert said in command("backtest", plant_file(tmp_path / "a.csv"), *options, code=2).err


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_an_export_reads_back_as_the_sensors_and_nothing_else(tmp_path, command, suffix):
    names, values = ("flow", "T, °C", "time"), flat_plant(300, sensors=3)
    values[7, 1] = np.nan
    times = time_of(np.arange(300)) + 0.25
    store = HistoryStore(tmp_path / "state", 1 << 20)
    config, output = config_for(tmp_path), tmp_path / f"out.{suffix}"
    assert (
        "nothing has been recorded"
        in command("export", "--config", config, "-o", output, code=2).err
    )
    store.record("pump", names, 10.0, Rows(times, values, times == 0))
    store.record_lab("pump", "y", time_of(5), 1.5)
    store.record_lab("pump", "y", time_of(9), 2.5)
    store.close()
    assert "--target y" in command("export", "--config", config, "-o", output).out
    table = read_table(output)
    assert table.names == names
    np.testing.assert_allclose(table.times, times, rtol=0, atol=1e-3)
    np.testing.assert_allclose(next(table.chunks(names)), values, rtol=1e-15)
    assert read_table(tmp_path / f"out.lab.{suffix}", wanted=["y"]).names == ("y",)


def test_an_export_can_show_states_or_leave_alarms_out(tmp_path, command, device, healthy):
    healthy[100:, 2] += 3
    alarmed = device.feed(healthy[:200]).alarm.sum()
    device.history.record(
        "pump", ["=cmd()"], 10.0, Rows(np.array([time_of(200)]), np.ones((1, 1)), np.ones(1, bool))
    )
    device.history.flush()
    export = ["export", "--config", config_for(tmp_path), "-o", tmp_path / "out.csv"]
    command(*export, "--states")
    frame = pl.read_csv(tmp_path / "out.csv")
    assert dict(frame["plantwatch.state"].value_counts().rows()) == {
        "normal": 200 - alarmed,
        "alarm": alarmed,
        "unscored": 1,
    }
    assert "'=cmd()" in frame.columns
    command(*export, "--healthy")
    assert len(pl.read_csv(tmp_path / "out.csv")) == 201 - alarmed


def test_refit_and_rollback_need_no_agent(tmp_path, command, device):
    config = config_for(tmp_path, device.file)
    shutil.rmtree(device.state)
    assert "declined" in command("refit", "--config", config).out
    assert "commissioned" in command("rollback", "--config", config, code=2).err
    assert "--to is 9" in command("rollback", "--config", config, "--to", 9, code=2).err
    with locked(device.state / "models", 0):
        assert "Another refit" in command("refit", "--config", config).out


def test_one_failing_asset_does_not_stop_the_refit_of_others(tmp_path, command, device):
    config = tmp_path / "plantwatch.toml"
    config.write_text(asset_config("absent.onnx", "fan") + asset_config(device.file, "pump"))
    printed = command("refit", "--config", config, code=2)
    assert "fan: cannot read" in printed.err
    assert "pump: declined" in printed.out


def test_a_refit_killed_while_it_writes_leaves_no_lock_and_no_damage(
    tmp_path, command, device, healthy
):
    device.feed(healthy[:1000] + np.outer(ramp(1000, 0, 8000), np.eye(8)[2]))
    device.history.flush()
    config = config_for(tmp_path, device.file)
    arguments = [sys.executable, "-c", STALLING_REFIT, config]
    with subprocess.Popen(arguments, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as refit:
        assert refit.stdout.readline() == b"stalled\n"
        assert "Another refit" in command("refit", "--config", config).out
        refit.kill()
        assert refit.wait() == -signal.SIGKILL
    assert list(device.versions.folder.glob(".*.tmp"))
    device.restart()
    assert (device.watch.model.version, device.active("data")) == (1, False)
    assert device.refit().details["model"] == 2
    assert not list(device.versions.folder.glob(".*"))
    assert "declined" in command("refit", "--config", config).out


def test_a_running_agent_follows_drift_through_a_refit_process(tmp_path, broker, device, healthy):
    healthy[:, 2] += ramp(len(healthy), 0, 8000)
    healthy[1500:, 4] += 2
    client = broker.client("plantwatch/pump/#")

    def publish(first, end):
        for row in range(first, end):
            reading = {f"s{column}": value for column, value in enumerate(healthy[row].tolist())}
            client.publish("plant/reactor", {"time": time_of(row), **reading})
        return client.wait("plantwatch/pump/scores", end)[first:]

    with Agent(tmp_path / "live", broker.port, asset_config(device.file, "pump")) as agent:
        agent.wait()
        publish(0, 1000)
        assert "promoted version 2" in plantwatch("refit", "--config", agent.config).stdout
        client.wait("plantwatch/pump/events", where=lambda event: event["event"] == "promoted")
        scores = publish(1000, 1550)
        assert {score["model"] for score in scores} == {2}
        assert np.mean([score["index"] > 1 for score in scores[:500]]) < 0.05
        assert scores[-1]["alarm"]
        plantwatch("rollback", "--config", agent.config)
        client.wait("plantwatch/pump/events", where=lambda event: event["event"] == "rolled_back")
        assert {(score["model"], score["alarm"]) for score in publish(1550, 1600)} == {(1, 1)}

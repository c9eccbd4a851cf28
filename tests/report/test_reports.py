"""Reports from the command line, against the CSV of the same run."""

import html
import io
import json
import re
from contextlib import redirect_stdout

import numpy as np
import pandas as pd
import polars as pl
import pytest

from plantwatch_agent.cli import main
from plantwatch_agent.core.aligner import Rows
from plantwatch_agent.core.pipeline import Pipeline
from plantwatch_agent.model.artifact import load_model
from plantwatch_trainer.report.run import Run
from plantwatch_trainer.report.scoring import write_run_report
from tests.support.browser import (
    QUOTED,
    TAG,
    fits_a_phone,
    inked,
    needs_chromium,
    opened,
    renamed,
)
from tests.support.plants import START, reactor_rows, write_csv


def plantwatch(*arguments, code=0):
    """What the command printed. It runs in this process, which spares each call the imports."""
    with redirect_stdout(io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True)) as out:
        assert main(list(map(str, arguments))) == code
    return out.buffer.getvalue().decode()


def charts(report):
    """Each chart's data, by the first word of its title."""
    found = re.findall(r'data-chart="([^"]*)"', report.read_text(encoding="utf-8"))
    specs = [json.loads(html.unescape(text)) for text in found]
    return {re.split("[ :]", spec["title"])[0]: spec for spec in reversed(specs)}


def verdict(report):
    found = re.search(r'verdict (\w+)"><h2>(.*?)</h2>', report.read_text(encoding="utf-8"))
    return found[1], html.unescape(found[2])


def numbers(values):
    return np.array(values, dtype=float)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A training report and a score report, with markup for names."""
    folder = tmp_path_factory.mktemp("reports")
    history = write_csv(folder / "history.csv", renamed(reactor_rows(500), QUOTED))
    later = write_csv(
        folder / "later.csv", renamed(reactor_rows(600, seed=1, fault=(300, 400)), QUOTED)
    )
    model = folder / "model.onnx"
    plantwatch("train", history, "-o", model, "--target", QUOTED, "--report", folder / "t.html")
    scores = plantwatch("score", model, later, "--report", folder / "s.html")
    (folder / "scores.csv").write_text(scores, encoding="utf-8")
    return folder


def test_the_score_report_agrees_with_the_scores(folder):
    scores, drawn = pd.read_csv(folder / "scores.csv"), charts(folder / "s.html")
    measured = pd.read_csv(folder / "later.csv")[QUOTED]
    index = drawn["Index"]
    assert verdict(folder / "s.html") == ("bad", f"1 process alarm. Check {TAG} first.")
    np.testing.assert_allclose(numbers(index["series"][0]["values"]), scores["index"], rtol=1e-3)
    alarmed = START + 10 * np.flatnonzero(scores["alarm"])
    assert index["spans"][0]["ranges"] == [[alarmed[0], alarmed[-1]]]
    predicted, _, points = (numbers(series["values"]) for series in drawn["Over"]["series"])
    np.testing.assert_allclose(predicted, scores[QUOTED], atol=0.01)
    np.testing.assert_allclose(points, measured, atol=0.01)
    rmse = ((scores[QUOTED] - measured) ** 2).mean() ** 0.5
    assert drawn["Predicted"]["note"].startswith(f"RMSE {rmse:.4g} against 600 measured values")
    implied, seen = (numbers(series["values"]) for series in drawn["<img"]["series"])
    assert np.mean(seen[-50:] - implied[-50:]) == pytest.approx(0.1, abs=0.02)  # the fault's size


def test_a_report_does_not_change_the_scores(folder):
    plain = plantwatch("score", folder / "model.onnx", folder / "later.csv")
    assert plain == (folder / "scores.csv").read_text(encoding="utf-8")


@needs_chromium
@pytest.mark.parametrize(
    ("name", "headings"),
    [
        ("t.html", ["kernel components", "error surface", "swarm", "weights", "against measured"]),
        ("s.html", ["kernel components", "Alarms", "against measured"]),
    ],
)
def test_a_report_draws_offline_with_names_as_text(folder, name, headings):
    with opened((folder / name).as_uri(), offline=True) as page:
        assert all(inked(figure) > 50 for figure in page.locator("figure").all())
        assert all(page.get_by_role("heading", name=words).count() for words in headings)
        assert page.get_by_role("cell", name=TAG).count()
        assert page.get_by_role("heading", name=f"Soft sensor: {QUOTED}").count()
        assert (page.locator("img").count(), page.locator("script").count()) == (0, 1)
        assert fits_a_phone(page)


@needs_chromium
def test_zooming_one_control_chart_zooms_the_others(folder):
    with opened((folder / "s.html").as_uri()) as page:
        index, other = (page.locator("figure").nth(n) for n in (0, 2))
        inked(other)
        before = other.locator("canvas").evaluate("canvas => canvas.toDataURL()")
        plot = index.locator(".u-over")
        plot.drag_to(plot, source_position={"x": 99, "y": 50}, target_position={"x": 300, "y": 50})
        assert other.locator("canvas").evaluate("canvas => canvas.toDataURL()") != before


def test_the_training_verdict_names_what_is_wrong(folder, tmp_path):
    assert verdict(folder / "t.html") == ("good", "The model is ready to use.")
    noise = np.random.default_rng(0).standard_normal(150)
    rows = pl.DataFrame(reactor_rows(150)).drop("time").with_columns(conversion=noise)
    history, report = write_csv(tmp_path / "few.csv", rows), tmp_path / "few.html"
    options = "--target", "conversion", "--method", "pls", "--report", report
    plantwatch("train", history, "-o", tmp_path / "few.onnx", *options)
    text = report.read_text(encoding="utf-8")
    assert verdict(report)[0] == "warn"
    assert "So few rows" in text
    assert "conversion cannot be predicted" in text
    assert charts(report)["Index"]["axis"] == "row"


def test_a_backtest_marks_each_new_model(tmp_path):
    rows = reactor_rows(3000)
    for number, row in enumerate(rows[1000:]):
        row["pressure"] += 8e-6 * number
    file, report = write_csv(tmp_path / "drift.csv", rows), tmp_path / "backtest.html"
    options = "--train-rows", 1000, "--refit-every", 500, "--ignore", "conversion"
    scores = pl.read_csv(io.StringIO(plantwatch("backtest", file, *options, "--report", report)))
    swaps = START + 10 * (1001 + np.flatnonzero(np.diff(scores["model"])))
    assert len(swaps)
    assert charts(report)["SPE"]["marks"][0]["at"] == swaps.tolist()
    assert len(charts(report)["SPE"]["limits"][0]["steps"]) == len(swaps) + 1


def run_of(model, blocks):
    """The run of blocks of values, and its greatest index."""
    run, pipeline, greatest = Run(model, timed=True), Pipeline(model), 0
    for values in blocks:
        times = START + 10.0 * (run.rows + np.arange(len(values)))
        scores = pipeline.process(rows := Rows(times, values, times == START))
        run.add(rows, scores, pipeline.panel.take_events(), np.full((len(times), 1), np.nan))
        greatest = np.fmax.reduce(scores.monitor.index, initial=greatest)
    return run, greatest


def healthy(model, count):
    return np.array([[row[name] for name in model.sensors] for row in reactor_rows(count)])


def test_a_million_rows_make_a_small_file_with_their_one_spike(reactor_model, tmp_path):
    model, report = load_model(reactor_model), tmp_path / "long.html"
    usual = np.tile(healthy(model, 2000), (10, 1))
    spiked = usual.copy()
    spiked[777, 0] += 500
    run, greatest = run_of(model, [*[usual] * 30, spiked, *[usual] * 19])
    write_run_report(report, "Long", run, [])
    index = charts(report)["Index"]
    values = numbers(index["series"][0]["values"])
    assert report.stat().st_size < 3e6
    assert values.max() == pytest.approx(greatest, rel=1e-3)
    assert index["x"][values.argmax()] == pytest.approx(START + 10 * 600_777, abs=1e7 / 3000)


@pytest.mark.parametrize(
    ("blank", "tone", "words"),
    [
        (0, "good", "No alarms"),
        (100, "warn", "data alarm"),
        (300, "warn", "No row could be judged"),
    ],
)
def test_unknown_rows_are_never_called_normal(reactor_model, tmp_path, blank, tone, words):
    model, report = load_model(reactor_model), tmp_path / "blank.html"
    values = healthy(model, 300)
    values[:blank] = np.nan
    write_run_report(report, "Blank", run_of(model, [values])[0], [])
    assert verdict(report)[0] == tone
    assert words in verdict(report)[1]


@pytest.mark.parametrize(
    ("command", "report", "words"),
    [
        (["train", "-o", "model.onnx"], "nowhere/report.html", "a folder that exists"),
        (["score", "model.onnx"], "data.csv", "must end in .html"),
        (["backtest", "--train-rows", 100], "nowhere/report.html", "a folder that exists"),
    ],
)
def test_a_wrong_path_is_refused_before_any_file_is_read(tmp_path, capsys, command, report, words):
    plantwatch(*command, tmp_path / "absent.csv", "--report", tmp_path / report, code=2)
    assert words in capsys.readouterr().err

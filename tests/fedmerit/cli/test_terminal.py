"""Progress and results, on a terminal and in a pipe."""

import json
import logging
import os
import pty
import subprocess
import sys
from contextlib import suppress

import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import fedmerit
from benchmarks.resilience import federations
from fedcore.messages.reports import RoundReport, Status, Update
from fedmerit.cli import display, progress
from fedmerit.cli.status_line import activity
from tests.integration import kit

NAMES = ["<script>", "=1+1", "优质用户", "[bold]x"]


def test_json_is_alone_on_standard_output_and_names_stay_text(tmp_path):
    document = federations.table_federation(tmp_path, dict.fromkeys(NAMES, "honest"), rows=100)
    document |= {"training": {"rounds": 3}, "scoring": {"rule": "none"}}
    file = federations.settings_file(tmp_path, document)
    done = kit.fedmerit("simulate", file, "--out=run", "--json", "--tensorboard=tb", cwd=tmp_path)
    report = json.loads(done.stdout)
    assert report == json.loads((tmp_path / "run/report.json").read_text())
    assert all(name in done.stderr for name in NAMES) and "\x1b" not in done.stderr
    events = EventAccumulator(str(tmp_path / "tb")).Reload()
    logged = [
        (event.step, round(event.value, 4)) for event in events.Scalars("round/test_accuracy")
    ]
    assert logged == [(entry["round"], entry["test_accuracy"]) for entry in report["rounds"]]
    figures = report["model"]["figures"]
    assert events.Scalars("test/auc")[-1].value == pytest.approx(
        report["rounds"][-1]["figures"]["auc"]
    )
    assert f"AUC: {figures['auc']:.3f}" in done.stderr and "log loss" in done.stderr
    # The report describes what predict does, whose probabilities have the classes' shares.
    evaluation = fedmerit.load_model(tmp_path / "run").evaluate(tmp_path / "test.csv")
    for name in ("accuracy", "auc", "log_loss", "calibration_error"):
        assert getattr(evaluation, name) == pytest.approx(figures[name], abs=1e-5)
    for one in evaluation.classes:
        assert one.mean_probability == pytest.approx(one.rate, abs=0.08)


def test_a_terminal_gets_a_bar_with_the_time_left_and_a_pipe_keeps_its_output():
    script = """if True:
        import time
        from fedmerit.cli import progress
        progress.BAR_AFTER_SECONDS = 0
        with progress.show_progress("Reading [bold]x", 1000) as reach:
            for done in range(1, 6):
                reach(done)
                time.sleep(0.15)
            print("data")
    """
    ours, theirs = pty.openpty()
    command, screen = [sys.executable, "-c", script], b""
    environment = os.environ | {"TERM": "xterm", "COLUMNS": "100"}
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=theirs, env=environment) as child:
        os.close(theirs)
        with suppress(OSError), os.fdopen(ours, "rb", 0) as terminal:
            while part := terminal.read(4096):
                screen += part
        assert child.stdout.read() == b"data\n"
    assert "left  Reading [bold]x" in screen.decode() and "━" in screen.decode()


def test_without_a_terminal_long_work_gives_plain_lines(monkeypatch, caplog):
    clock = iter([0, 5, 10, 12, 20])
    monkeypatch.setattr(progress, "time", type("Clock", (), {"monotonic": lambda: next(clock)}))
    with caplog.at_level(logging.INFO, "fedmerit"), progress.show_progress("Training", 10) as reach:
        for done in (1, 2, 3, 5):
            reach(done)
    assert caplog.messages == [
        "Training: 20%, about 0:00:40 left",
        "Training: 50%, about 0:00:20 left",
    ]


def test_the_time_left_after_a_resume_counts_only_the_rounds_since(monkeypatch, capsys):
    clock = iter([0, 1, 100, 105, 120])
    monkeypatch.setattr(display, "time", type("Clock", (), {"monotonic": lambda: next(clock)}))
    monkeypatch.setattr(display, "PLAIN_SECONDS", 1000)
    with display.live_progress() as show:
        for phase, number, done in [
            ("join", 7, 6),
            ("collect", 7, 0),
            ("collect", 8, 7),
            ("commit", 10, 10),
        ]:
            entry = RoundReport(
                round=done, seconds=5, scored=False, weights={}, refused={}, excluded={}
            )
            status = Status(round=number, rounds=10, phase=phase)
            show(Update(status=status, committed=[entry] if done else []))
    assert capsys.readouterr().out.splitlines() == [
        "Round 6/10: 5.0 s",
        "Round 7/10: 5.0 s (about 0:00:15 left)",
        "Round 10/10: 5.0 s",
    ]


def test_a_long_wait_still_names_the_service_and_what_is_lacking():
    waiting = ["the GAN service", *"abcdef", "2 more uploads"]
    status = Status(phase="audit", round=2, rounds=9, waiting_for=waiting).model_dump()
    assert activity(status).endswith(", ".join(waiting))
    line = activity(status, most_names=3)
    assert line == "Round 2/9: auditing, waiting for the GAN service, a, 5 others, 2 more uploads"

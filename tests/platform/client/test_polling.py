from types import SimpleNamespace

import pytest

from blindrun.client import polling
from blindrun.client.polling import format_estimate, format_run_status, get_new_log_text
from blindrun.core.schemas.results import Estimate, RunDetail


def test_log_text_is_returned_once_while_its_window_moves():
    log = "".join(f"line {index}\n" for index in range(1000))
    windows = ["", log[:900], log[500:1500], log[1000:2000], log]
    assert "".join(map(get_new_log_text, windows, windows[1:], strict=False)) == log


def test_run_status_has_kind_queue_position_and_notice():
    run = RunDetail(
        id=1,
        hidden=False,
        kind="training",
        status="queued",
        active=True,
        disclosure="full",
        phase="Test",
        queue_position=2,
        notice="No worker serves it.",
    )
    assert format_run_status(run) == "Training run: queued, position 2 in the queue. No worker serves it."


def test_rounded_score_is_formatted_without_extra_digits():
    assert format_estimate(Estimate(79.0), 2) == "79"
    assert format_estimate(Estimate(0.7, 0.68, 0.72), 2) == "0.70 [0.68, 0.72]"


def test_slow_responses_lengthen_the_polling_interval(monkeypatch):
    clock_s, delays_s = iter([0, 0.001, 1, 1.6, 5, 605, 700, 700.001, 800, 800]), []
    monkeypatch.setattr(polling, "time", SimpleNamespace(monotonic=lambda: next(clock_s), sleep=delays_s.append))
    run = RunDetail(id=1, hidden=False, kind="smoke", status="running", active=True, disclosure="full", phase="Test")
    submissions = iter(SimpleNamespace(runs=[run], active=active) for active in [True] * 4 + [False])
    monkeypatch.setattr(polling, "get_submission", lambda *_: next(submissions))
    polling.follow_submission(None, 1, print)
    assert delays_s == pytest.approx([0.12, 3, 10, 0.1 * 1.2**4])

import time

from worker.progress import Progress


def test_drain_returns_only_changes_and_fraction_never_decreases():
    progress = Progress(0.5)
    assert progress.drain_updates() == {}
    progress.advance("pretraining", 0.1)
    progress.add_point("pretrain", 1, {})
    updates = progress.drain_updates()
    assert (updates["stage"], updates["progress"]) == ("pretraining", 0.5)
    assert updates["points"] == [("pretrain", 1, {})]
    assert progress.drain_updates() == {}


def test_eta_uses_recent_rate(monkeypatch):
    progress = Progress(0)
    for now, fraction in [(0, 0.1), (1, 0.5), (100, 0.6), (110, 0.7)]:
        monkeypatch.setattr(time, "monotonic", lambda now=now: now)
        progress.advance("training", fraction)
        remaining_seconds = progress.drain_updates()["eta_seconds"]
    assert remaining_seconds == 30

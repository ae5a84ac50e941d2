from app.db.models import Task
from app.health.metrics import Metrics
from app.tasks.counters import record_events


def test_series_are_zero_before_their_first_event(context):
    get_value = Metrics(context).registry.get_sample_value
    counters = [f"{name}_total" for name in ("succeeded", "failed", "cancelled", "restarts")]
    for kind in Task.__mapper__.polymorphic_map:
        for name in (*counters, "wait_seconds_count", "run_seconds_count"):
            assert get_value(f"loomsc_{name}", {"kind": kind}) == 0
    assert get_value("loomsc_failures_total", {"code": "worker_lost"}) == 0

    with context.database.transaction() as session:
        record_events(context, session, [("failure", "worker_lost", 0.0)])
    assert get_value("loomsc_failures_total", {"code": "worker_lost"}) == 1
    assert get_value("loomsc_failures_total", {"code": "stalled"}) == 0

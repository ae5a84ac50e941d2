"""A short, seeded version of the fault run."""

import pytest

from benchmarks import faults

# test_serve.py covers suspension, and killing the API and the supervisor.
SINGLE_FAULTS = [
    faults.kill_training_child,
    faults.kill_every_child,
    faults.kill_worker,
    faults.truncate_upload,
]


@pytest.mark.parametrize(
    ("setup", "selected_faults"),
    [("single", SINGLE_FAULTS), ("deployed", faults.FAULTS["deployed"])],
)
def test_injected_faults_lose_no_job_and_leave_no_file(tmp_path, setup, selected_faults):
    report = faults.run_trial(setup, tmp_path, n_jobs=10, faults=selected_faults, seed=0)
    assert report.problems == []
    assert report.jobs >= 10
    assert report.restarts >= 1

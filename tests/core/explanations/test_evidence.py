import subprocess
import sys
from datetime import date

import pytest

from loomsc_core.explanations import explain_clusters, explain_sample


@pytest.mark.parametrize("signup", ["2019-08-01", "2019-08-01T10:00:00Z", date(2019, 8, 1)])
def test_evidence_lists_features_for_and_against_the_own_cluster(customers, signup):
    recent, family, _ = explain_clusters(*customers)
    evidence = explain_sample({"plan": "free", "signup": signup, "id": 3}, family, recent)
    assert [(e.feature, e.favors) for e in evidence] == [("signup", "own"), ("plan", "second")]
    assert evidence[0].description.startswith("signup is 2019-08-01")


def test_one_row_table_gives_evidence_without_second_cluster(customers):
    table, labels = customers
    row = table[labels == 7][:1]
    evidence = explain_sample(row, explain_clusters(table, labels)[2], None)
    assert (evidence[0].feature, evidence[0].value) == ("income", row.values[0, 0])


@pytest.mark.parametrize("value", [None, float("nan"), float("inf"), "", "unknown", [1, 2]])
def test_missing_or_invalid_values_give_no_evidence(customers, value):
    row = dict.fromkeys(["income", "plan", "signup"], value)
    assert explain_sample(row, *explain_clusters(*customers)[:2]) == []


def test_import_loads_no_heavy_library():
    code = (
        "import sys, loomsc_core.explanations, loomsc_core.comparison;"
        "assert not {'torch', 'scipy', 'sklearn', 'pyarrow'} & set(sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0

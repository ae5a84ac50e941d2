from loomsc_core import LoomSC
from loomsc_core.candidates.base import Proposal
from loomsc_core.candidates.registry import GENERATORS
from tests.core.reference import make_separated_blobs


def test_registered_generator_is_scored_beside_the_others(device, rng, monkeypatch):
    def split_first_axis(space, request):
        yield Proposal("axis", "sign", (space.points[:, 0] > 0).long())

    monkeypatch.setitem(GENERATORS, "axis", split_first_axis)
    model = LoomSC(2, device=device).fit(make_separated_blobs(rng, 150)[0])
    assert "axis" in [x.route for x in model.explain().report.diagnostics.candidates_tried]

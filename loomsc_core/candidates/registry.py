"""The candidate generators, by the name of their route."""

from loomsc_core.candidates.base import CandidateGenerator, Proposal, Request
from loomsc_core.candidates.density import generate_density_cuts
from loomsc_core.candidates.diffusion import generate_diffusion_clusters
from loomsc_core.candidates.graph_cuts import generate_graph_cuts
from loomsc_core.candidates.mixture import generate_mixtures
from loomsc_core.candidates.space import SearchSpace
from loomsc_core.compute.linalg import count_by_group

# Among equal scores, the first route wins.
GENERATORS: dict[str, CandidateGenerator] = {
    "graph": generate_graph_cuts,
    "diffusion": generate_diffusion_clusters,
    "mixture": generate_mixtures,
    "density": generate_density_cuts,
}
# These follow chains of neighbors, which end wherever one category changes.
_LOCAL_ROUTES = ("graph", "density")


def generate_proposals(space: SearchSpace, request: Request) -> list[Proposal]:
    """Return the partitions of all generators that have `request.n_clusters` non-empty clusters."""
    routes = ["graph"] if space.is_graph_only else list(GENERATORS)
    if space.is_categorical:
        routes = [x for x in routes if x not in _LOCAL_ROUTES or x == request.search.route]
    proposals = (proposal for route in routes for proposal in GENERATORS[route](space, request))
    return [x for x in proposals if count_by_group(x.labels, request.n_clusters).all()]

"""A typed client for a LoomSC server. It imports neither torch nor the server."""

from app.client.client import Client
from app.client.errors import ApiError, ConnectionFailed, WorkFailed
from app.client.views import Cluster, Dataset, Job, Labels, Preview, Sample, SampleDetails

__all__ = [
    "ApiError",
    "Client",
    "Cluster",
    "ConnectionFailed",
    "Dataset",
    "Job",
    "Labels",
    "Preview",
    "Sample",
    "SampleDetails",
    "WorkFailed",
]

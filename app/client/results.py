"""The client's methods for the result of a job that succeeded."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

import httpx

from app.client.connection import Connection, get_job_path
from app.client.uploads import Source, build_data_arguments
from app.client.views import (
    Cluster,
    Clusters,
    Dataset,
    Job,
    Labels,
    Neighbor,
    Sample,
    SampleDetails,
    SampleOrder,
    Task,
)
from loomsc_core.comparison import Comparison, MovedRow
from loomsc_core.report import Diagnostics, Hierarchy

MAX_PAGE_SIZE = 1000  # The server's limit.


class ResultMethods(Connection):
    """Reading, comparing, downloading and applying results."""

    def labels(self, job: Job | str) -> Labels:
        """Fetch the labels of a job that succeeded.

        Parameters
        ----------
        job : Job | str
            The job, or its id.

        Returns
        -------
        Labels
            Labels, scores and ids, each of length n_samples, in upload order.
        """
        return self._fetch_view(Labels, f"{get_job_path(job)}/labels")

    def clusters(self, job: Job | str) -> list[Cluster]:
        """Fetch the name, rule, top features and statistics of each cluster.

        Parameters
        ----------
        job : Job | str
            The job, or its id.

        Returns
        -------
        list[Cluster]
            One item per cluster, by ascending label.
        """
        return self.describe_clusters(job).clusters

    def describe_clusters(self, job: Job | str) -> Clusters:
        """Fetch the clusters together with the warnings that say why explanations are absent.

        Parameters
        ----------
        job : Job | str
            The job, or its id.

        Returns
        -------
        Clusters
            `clusters` and `warnings`.
        """
        return self._fetch_view(Clusters, f"{get_job_path(job)}/clusters")

    def rename_cluster(self, job: Job | str, label: int, name: str | None) -> Cluster:
        """Set a cluster's name, which samples, exports and later jobs then use.

        Parameters
        ----------
        job : Job | str
            The job, or its id.
        label : int
            The cluster.
        name : str | None
            None restores the generated name.

        Returns
        -------
        Cluster
            The renamed cluster.
        """
        path = f"{get_job_path(job)}/clusters/{label:d}"
        return Cluster.model_validate_json(self._send("PATCH", path, json={"name": name}).content)

    def get_hierarchy(self, job: Job | str) -> Hierarchy:
        """Fetch the numbers of clusters that `recut_job` can give.

        Parameters
        ----------
        job : Job | str
            The job, or its id.

        Returns
        -------
        Hierarchy
            The best `levels`, and the merge tree.
        """
        return self._fetch_view(Hierarchy, f"{get_job_path(job)}/hierarchy")

    def diagnostics(self, job: Job | str) -> Diagnostics:
        """Fetch the diagnostics of a job that succeeded.

        Parameters
        ----------
        job : Job | str
            The job, or its id.

        Returns
        -------
        Diagnostics
            The spectrum, affinity statistics, training history and timings.
        """
        return self._fetch_view(Diagnostics, f"{get_job_path(job)}/diagnostics")

    def iterate_samples(
        self,
        job: Job | str,
        *,
        cluster: int | None = None,
        id: str | int | None = None,
        sort: SampleOrder = "index",
        page_size: int = 200,
    ) -> Iterator[Sample]:
        """Iterate over samples with their values, fetching pages as needed.

        Parameters
        ----------
        job : Job | str
            The job, or its id.
        cluster : int, optional
            Only the members of this cluster; -1 for outliers.
        id : str | int, optional
            Only the samples with exactly this id.
        sort : SampleOrder, optional
            `index`, `confidence` or `outlier_score`; a leading minus reverses the last two.
        page_size : int, optional
            The samples per request, up to 1,000.

        Yields
        ------
        Sample
            Texts are cut at 1,000 characters, and `values` at 200 columns.
        """
        query = {"cluster": cluster, "id": id, "sort": sort, "limit": page_size}
        items = self._iterate_items(f"{get_job_path(job)}/samples", query)
        yield from map(Sample.model_validate, items)

    def get_sample(self, job: Job | str, index: int) -> SampleDetails:
        """Fetch one sample with its second-best cluster and the evidence for its own.

        Parameters
        ----------
        job : Job | str
            The job, or its id.
        index : int
            The sample's `index`, from 0.

        Returns
        -------
        SampleDetails
            With whole texts.
        """
        return self._fetch_view(SampleDetails, f"{get_job_path(job)}/samples/{index:d}")

    def find_neighbors(self, job: Job | str, index: int, count: int = 10) -> list[Neighbor]:
        """Fetch the samples with the highest affinity to one sample.

        Parameters
        ----------
        job : Job | str
            The job, or its id.
        index : int
            The sample's `index`, from 0.
        count : int, optional
            The maximum number of neighbors.

        Returns
        -------
        list[Neighbor]
            By descending affinity.
        """
        path = f"{get_job_path(job)}/samples/{index:d}/neighbors"
        content = self._send("GET", path, params={"count": count}).json()
        return [Neighbor.model_validate(neighbor) for neighbor in content["neighbors"]]

    def compare_jobs(self, job: Job | str, other: Job | str, limit: int = 50) -> Comparison:
        """Fetch the agreement of two jobs on the samples that they share.

        Parameters
        ----------
        job : Job | str
            The job, or its id.
        other : Job | str
            The job to compare it with, or its id.
        limit : int, optional
            The maximum length of `moved`, up to 1,000. `iterate_moved_rows` yields all.

        Returns
        -------
        Comparison
            The adjusted Rand index, the contingency table and the first rows that moved.
        """
        return self._fetch_view(Comparison, _get_comparison_path(job, other), limit=limit)

    def iterate_moved_rows(self, job: Job | str, other: Job | str) -> Iterator[MovedRow]:
        """Iterate over the rows outside the best matching of two jobs' clusters.

        Parameters
        ----------
        job : Job | str
            The job, or its id.
        other : Job | str
            The job to compare it with, or its id.

        Yields
        ------
        MovedRow
            A row's id and both of its labels.
        """
        path, query = _get_comparison_path(job, other), {"limit": MAX_PAGE_SIZE}
        yield from map(MovedRow.model_validate, self._iterate_items(path, query, "moved"))

    def predict(self, job: Job | str, data: Dataset | Source, **options: object) -> Labels:
        """Label new samples with a job's model, waiting without a time limit.

        Parameters
        ----------
        job : Job | str
            The job, or its id.
        data : Dataset | Source
            An uploaded dataset, or anything that `upload` takes.
        **options : object
            Read options, such as `missing`.

        Returns
        -------
        Labels
            Labels, scores and ids of the new samples, in input order, and the batch's `drift`.
        """
        response = self._send(
            "POST", f"{get_job_path(job)}/predict", **build_data_arguments(data, options)
        )
        if response.status_code == httpx.codes.ACCEPTED:
            prediction = Task.model_validate_json(response.content)
            try:
                response = self._send("GET", self._wait_for_task(prediction).links["labels"])
            finally:
                self._send("DELETE", prediction.links["self"])
        return Labels.model_validate_json(response.content)

    def download_labels(self, job: Job | str, format: str = "csv", details: bool = False) -> bytes:
        """Download the labels of a job that succeeded, as a file's content.

        Parameters
        ----------
        job : Job | str
            The job, or its id.
        format : str, optional
            `csv`, `json`, `npy` or `parquet`.
        details : bool, optional
            Adds `cluster_name`, `second_label` and `outlier_score` to CSV and Parquet.

        Returns
        -------
        bytes
            The encoded file.
        """
        query = {"format": format, "details": details}
        return self._send("GET", f"{get_job_path(job)}/labels", params=query).content

    def save_model(self, job: Job | str, path: str | os.PathLike[str]) -> None:
        """Download a job's model, which `LoomSC.load` opens.

        Parameters
        ----------
        job : Job | str
            The job, or its id.
        path : str | os.PathLike[str]
            The file to write.
        """
        self._download_file(f"{get_job_path(job)}/model", path)

    def save_export(
        self,
        job: Job | str,
        path: str | os.PathLike[str],
        format: Literal["csv", "parquet"] | None = None,
    ) -> None:
        """Download the source table with the result's columns added, in bounded memory.

        Parameters
        ----------
        job : Job | str
            The job, or its id.
        path : str | os.PathLike[str]
            The file to write.
        format : str, optional
            `csv` or `parquet`. By default `parquet` if that is the suffix of `path`, else `csv`.
        """
        format = format or ("parquet" if Path(path).suffix.lower() == ".parquet" else "csv")
        self._download_file(f"{get_job_path(job)}/export", path, format=format)

    def save_report(self, job: Job | str, path: str | os.PathLike[str]) -> None:
        """Download the report, a self-contained HTML file.

        Parameters
        ----------
        job : Job | str
            The job, or its id.
        path : str | os.PathLike[str]
            The file to write.
        """
        self._download_file(f"{get_job_path(job)}/report", path)


def _get_comparison_path(job: Job | str, other: Job | str) -> str:
    return f"{get_job_path(job)}/compare/{get_job_path(other).rpartition('/')[2]}"

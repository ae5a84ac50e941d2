"""A result as one self-contained HTML file. It needs no server."""

import base64
import io
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import datetime
from functools import cache
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined, Template
from PIL import Image

from app.results.files import OUTLIER_LABEL, ResultFiles
from app.results.samples import SampleSource, read_samples
from app.results.schemas import ClusterView, Sample
from app.results.views import describe_clusters
from loomsc_core.explanations.formatting import format_value
from loomsc_core.readers import Layout
from loomsc_core.report import Embedding, Notice, Summary

CONTENT_SECURITY_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"

# These keep the file small enough for an email, at any number of clusters.
_MAX_IMAGES, _MAX_TEXTS_PER_CLUSTER, _MAX_TEXT_LENGTH = 400, 3, 300
_MAX_MAP_LABELS = 40  # More numbers would cover the points.
_MAP_WIDTH, _MAP_HEIGHT, _MAP_MARGIN = 900, 520, 20
_PALETTE = "#2f6fd0 #f08a24 #2aa876 #dc4b4b #8e62d1 #a0693f #e569b4 #23b5c9 #b5b021 #475569"
_OUTLIER_COLOR = "#9aa7b8"
_GOLDEN_ANGLE = 137.508  # Keeps clusters with consecutive labels far apart in hue.


@dataclass(frozen=True)
class ReportSubject:
    """What a report says of the job, beside the content of its result files."""

    title: str
    summary: Summary
    resolved: Mapping[str, Any]
    warnings: list[Notice]
    layout: Layout
    job_id: str | None = None
    finished_at: datetime | None = None
    source: Mapping[str, Any] | None = None  # As in JobView, and so is `reference`.
    reference: Mapping[str, Any] | None = None


@dataclass(frozen=True)
class _MapGroup:
    """The points of one label, in SVG coordinates."""

    label: int
    points: list[list[int]]
    center: list[int] | None  # Where its number is drawn.


def render_report(
    subject: ReportSubject,
    files: ResultFiles,
    source: SampleSource,
    load_thumbnail: Callable[[int], Image.Image] | None = None,
) -> str:
    """Render the summary, the warnings, the map and every cluster.

    Parameters
    ----------
    subject : ReportSubject
        The job.
    files : ResultFiles
        Its result.
    source : SampleSource
        Provides the typical texts.
    load_thumbnail : Callable[[int], Image.Image], optional
        Returns a small image of a row of the dataset, if that holds images.

    Returns
    -------
    str
        An HTML document without scripts or external resources, in which all text is escaped.
    """
    described = describe_clusters(files)
    clusters, schemas = described.clusters, subject.layout.column_schemas or []
    text_columns = [schema.name for schema in schemas if schema.type == "text"]
    texts: dict[int, list[Sample]] = {cluster.label: [] for cluster in clusters}
    if source.table and text_columns:
        indices = [index for x in clusters for index in x.exemplars[:_MAX_TEXTS_PER_CLUSTER]]
        for sample in read_samples(files, source.table, indices, text_columns, _MAX_TEXT_LENGTH):
            texts.setdefault(sample.label, []).append(sample)
    changes = (subject.reference or {}).get("clusters", [])
    return _load_template().render(
        subject=subject,
        policy=CONTENT_SECURITY_POLICY,
        clusters=clusters,
        names=files.load_names(),
        warnings=subject.warnings + described.warnings + source.warnings,
        changes={change["label"]: change for change in changes},
        texts=texts,
        images=_encode_images(files, clusters, load_thumbnail) if load_thumbnail else {},
        map_size=(_MAP_WIDTH, _MAP_HEIGHT),
        map_groups=_lay_out_map(Embedding.model_validate(files.load_json("embedding"))),
    )


def _encode_images(
    files: ResultFiles, clusters: list[ClusterView], load_thumbnail: Callable[[int], Image.Image]
) -> dict[int, list[str]]:
    """Return the first exemplars of each cluster as data URLs, by label."""

    def encode_image(row: int) -> str:
        output = io.BytesIO()
        load_thumbnail(row).save(output, "JPEG", quality=85)
        return f"data:image/jpeg;base64,{base64.b64encode(output.getvalue()).decode()}"

    count = max(1, _MAX_IMAGES // len(clusters))
    rows = {x.label: files.to_dataset_rows(x.exemplars[:count]).tolist() for x in clusters}
    return {label: [encode_image(row) for row in rows[label]] for label in rows}


def _lay_out_map(embedding: Embedding) -> list[_MapGroup]:
    points, labels = np.column_stack([embedding.x, embedding.y]), np.array(embedding.labels)
    size, extent = np.array([_MAP_WIDTH, _MAP_HEIGHT]), np.ptp(points, axis=0)
    scale = ((size - 2 * _MAP_MARGIN) / np.maximum(extent, 1e-9)).min()
    offsets = (points - points.min(axis=0) - extent / 2) * [1, -1]  # The y axis of SVG points down.
    pixels = (offsets * scale + size / 2).round().astype(int)
    distinct_labels, groups = np.unique(labels).tolist(), []
    for label in distinct_labels:
        members = pixels[labels == label]
        # A member, because the median of a curved or divided cluster can lie in another cluster.
        center = members[np.abs(members - np.median(members, axis=0)).sum(axis=1).argmin()]
        is_labeled = label != OUTLIER_LABEL and len(distinct_labels) <= _MAX_MAP_LABELS
        groups.append(_MapGroup(label, members.tolist(), center.tolist() if is_labeled else None))
    return groups


def _get_color(label: int) -> str:
    """Return the CSS color that the dashboard uses for `label`."""
    palette = _PALETTE.split()
    if label < len(palette):
        return _OUTLIER_COLOR if label == OUTLIER_LABEL else palette[label]
    return f"hsl({round(label * _GOLDEN_ANGLE) % 360}, 62%, {(38, 52, 66)[label % 3]}%)"


def _format_percent(fraction: float) -> str:
    return "<0.1%" if 0 < fraction < 0.0005 else f"{fraction:.1%}".replace(".0%", "%")


@cache
def _load_template() -> Template:
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "color": _get_color,
        "format_value": format_value,
        "percent": _format_percent,
        "thousands": "{:,}".format,
    }
    return environment.get_template("report.html")

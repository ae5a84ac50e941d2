"""Benchmark LoomSC against its peers, as Markdown tables. The default SECTION is `speed`."""

import argparse
import sys
import time
import traceback
from multiprocessing import get_context
from pathlib import Path
from pkgutil import resolve_name

# Section name: "module:function". Modules are imported on use, so that only the sections that run
# UMAP need the `benchmarks` extra.
SPEED_SECTIONS = {
    "suite_time": "suite:benchmark_time",
    "paper_sets": "peers:benchmark_paper_sets",
    "large_sets": "peers:benchmark_large_sets",
    "features": "interfaces:benchmark_features",
    "predict": "interfaces:benchmark_predict",
    "scale": "scale:benchmark_scale",
    "synthetic": "core:benchmark_subspaces",
    "growth": "core:benchmark_growth",
    "deep_coil100": "core:benchmark_deep_coil100",
    "step": "training:benchmark_step",
    "small_job": "service:benchmark_small_job",
    "polling": "service:benchmark_polling",
    "labels": "service:benchmark_labels",
    "upload": "service:benchmark_upload",
    "reading": "reading:benchmark_reading",
}
ACCURACY_SECTIONS = {
    "suite": "suite:benchmark_accuracy",
    "defaults": "accuracy:benchmark_defaults",
    "count": "accuracy:benchmark_cluster_count",
    "held_out": "accuracy:benchmark_held_out",
    "deep": "accuracy:benchmark_deep",
    "photographs": "accuracy:benchmark_photographs",
    "ablation": "accuracy:benchmark_ablation",
    "paper": "accuracy:benchmark_paper_protocol",
}
SECTIONS = SPEED_SECTIONS | ACCURACY_SECTIONS
GROUPS = {"speed": SPEED_SECTIONS, "accuracy": ACCURACY_SECTIONS}


def run_sections(sections: list[str], arguments: argparse.Namespace) -> None:
    """Run every section even if one fails, then exit with the number of failures."""
    failure_count = 0
    for section in sections:
        print(f"\n## {section}", flush=True)
        start_time = time.monotonic()
        try:
            resolve_name(f"benchmarks.{SECTIONS[section]}")(arguments)
        except Exception:
            traceback.print_exc()
            failure_count += 1
        print(f"{section} ran for {time.monotonic() - start_time:.0f} s.", file=sys.stderr)
    sys.exit(failure_count)


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    add_argument = parser.add_argument
    add_argument("names", nargs="*", metavar="SECTION", help=", ".join(GROUPS | SECTIONS))
    add_argument("--data", type=Path, default=Path("data"), help="the directory of NAME.npz files")
    add_argument("--suite", type=Path, help="the directory of KIND/NAME files; by default --data")
    add_argument("--photographs", type=Path, help="by default cifar_photos.zip in --data")
    add_argument("--repeats", type=int, default=3, help="seeds, or timed runs, of a long fit")
    add_argument("--device", default="cpu", help="for synthetic, growth, deep_coil100 and step")
    add_argument("--plot", action="store_true", help="redraw the figures in docs/images")
    add_argument("--single-process", action="store_true", help="compile UMAP only once")
    return parser


def main() -> None:
    parser = build_parser()
    arguments = parser.parse_args()
    sections = [
        section for name in arguments.names or ["speed"] for section in GROUPS.get(name, [name])
    ]
    if unknown := [section for section in sections if section not in SECTIONS]:
        parser.error(f"no such section: {', '.join(unknown)}")
    # A new process per section isolates heap usage.
    batches = [sections] if arguments.single_process else [[section] for section in sections]
    failed = []
    for batch in batches:
        process = get_context("fork").Process(target=run_sections, args=(batch, arguments))
        process.start()
        process.join()
        failed += batch if process.exitcode else []
    if failed:
        parser.exit(1, f"Failures among: {', '.join(failed)}\n")


if __name__ == "__main__":
    main()

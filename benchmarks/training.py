"""A joint step of the paper's preset on yaleb, against a plain transcription of Algorithm 1."""

import os
from argparse import Namespace
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from functools import cache, partial
from multiprocessing import get_context
from pathlib import Path
from unittest.mock import patch

import torch

from benchmarks.common import load_dataset, measure_median_seconds, print_header, print_row
from benchmarks.plain import PlainAlgorithm
from loomsc_core.compute import devices
from loomsc_core.compute.context import FitContext
from loomsc_core.config import build_config
from loomsc_core.encoders.base import EncoderInput, encode_samples
from loomsc_core.encoders.registry import ENCODERS, resolve_variant
from loomsc_core.params import Params
from loomsc_core.training.alternation import Alternation
from loomsc_core.training.networks import build_auto_encoder
from loomsc_core.training.trainer import Trainer

# glibc maps each full-batch tensor afresh unless told otherwise, and the page faults cost time.
ALLOCATORS = {
    "default": {},
    "no mmap, no trimming": {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(2**33)},
}


@cache
def _prepare_step(
    is_loomsc: bool, encoder: str, directory: Path, device: str
) -> Callable[[], float]:
    """Both start from the same seeded network, after 20 epochs of pretraining."""
    images, context = load_dataset(directory, "yaleb")[0], FitContext(torch.device(device))
    values = {"preset": "paper", "encoder": encoder, "pretrain_epochs": 20, "joint_epochs": 0}
    config = build_config(Params.parse(values), is_image=True)
    source = EncoderInput(images)
    variant = resolve_variant(source, config.features, context)
    inputs = encode_samples(ENCODERS[encoder].fit_steps(source, variant, context), images, context)
    network = build_auto_encoder(inputs, context)
    trainer = Trainer(network.parameters, config.training, "auto", context)
    alternation = Alternation(network, inputs, 380, trainer)
    factors = devices.run_with_oom_retry(alternation.train, context.device)[1]
    if is_loomsc:
        run_epoch = partial(alternation.run_joint_epoch, 1)
        return lambda: float(devices.run_with_oom_retry(run_epoch, context.device)[0])
    return PlainAlgorithm(network, inputs.contiguous(), factors).step


def _run_step(is_loomsc: bool, encoder: str, directory: Path, device: str) -> float:
    return _prepare_step(is_loomsc, encoder, directory, device)()


def _run_in_process(process: ProcessPoolExecutor, *arguments: object) -> float:
    return process.submit(_run_step, *arguments).result()


def benchmark_step(arguments: Namespace) -> None:
    """Each runs in its own process, since the state of the heap affects speed."""
    print_header("Encoder", "Allocator", "LoomSC ms", "Plain ms", "Speed-up")
    for encoder, allocator in ((x, y) for x in ("conv", "mlp") for y in ALLOCATORS):
        with patch.dict(os.environ, ALLOCATORS[allocator]), ExitStack() as stack:
            steps = []
            for is_loomsc in (True, False):
                process = stack.enter_context(ProcessPoolExecutor(1, get_context("spawn")))
                step_arguments = (is_loomsc, encoder, arguments.data, arguments.device)
                steps.append(partial(_run_in_process, process, *step_arguments))
            seconds, plain_seconds = measure_median_seconds(*steps, repeats=21)
        print_row(
            encoder,
            allocator,
            round(1000 * seconds),
            round(1000 * plain_seconds),
            plain_seconds / seconds,
        )

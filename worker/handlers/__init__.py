"""One handler per task kind. Handlers import torch lazily, after its threads are configured."""

from worker.handlers.datasets import read_dataset
from worker.handlers.jobs import fit_job
from worker.handlers.predictions import predict_labels

HANDLERS = {"dataset": read_dataset, "job": fit_job, "prediction": predict_labels}

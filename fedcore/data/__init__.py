"""Everything that reads users' tables and images. docs/data.md describes the formats."""

from fedcore.data.datasets import Dataset, open_dataset
from fedcore.data.inference import infer_schema
from fedcore.data.loading import Inputs, load_inputs, load_samples

__all__ = ["Dataset", "Inputs", "infer_schema", "load_inputs", "load_samples", "open_dataset"]

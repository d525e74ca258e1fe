"""Diffusion image generation for hardware with no GPU. The names here are the public API."""

from mezzotint.analysis.estimate import estimate
from mezzotint.errors import Cancelled, MezzotintError
from mezzotint.pipeline.model import Model, load
from mezzotint.pipeline.report import Report
from mezzotint.pipeline.result import Result
from mezzotint.pipeline.steps import Step
from mezzotint.version import VERSION as __version__

__all__ = [
    "Cancelled",
    "MezzotintError",
    "Model",
    "Report",
    "Result",
    "Step",
    "__version__",
    "estimate",
    "load",
]

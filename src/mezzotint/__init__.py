"""Diffusion image generation for hardware with no GPU. The names here are the public API."""

from mezzotint.analysis.estimate import estimate
from mezzotint.errors import MezzotintError
from mezzotint.pipeline.model import Model, load
from mezzotint.pipeline.report import Report
from mezzotint.pipeline.result import Result
from mezzotint.version import VERSION as __version__

__all__ = ["MezzotintError", "Model", "Report", "Result", "__version__", "estimate", "load"]

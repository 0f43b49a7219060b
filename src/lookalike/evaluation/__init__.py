"""Comparing methods on labeled images: labels, metrics, tables and the report."""

from lookalike.evaluation.custom import Descriptor, Vectors
from lookalike.evaluation.experiment import evaluate
from lookalike.evaluation.metrics import Scores
from lookalike.evaluation.reporting.report import Report
from lookalike.evaluation.results import Result

__all__ = ["Descriptor", "Report", "Result", "Scores", "Vectors", "evaluate"]

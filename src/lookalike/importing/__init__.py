"""Copy into a library what it lacks. `create_import_plan` decides, and `apply_import_plan` copies."""

from lookalike.importing.copying import apply_import_plan
from lookalike.importing.planning import create_import_plan
from lookalike.importing.plans import ImportFile, ImportPlan
from lookalike.importing.targets import DEFAULT_PATTERN

__all__ = ["DEFAULT_PATTERN", "ImportFile", "ImportPlan", "apply_import_plan", "create_import_plan"]

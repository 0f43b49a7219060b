"""Remove copies without losing information.

`create_plan` or `plan_choices` selects files, `apply_plan` moves them into quarantine, `undo_run` restores
them and `purge_quarantine` deletes them. `list_runs` lists the journal. A file that cannot be removed is not
an error: it is listed in `left`, with the reason.
"""

from lookalike.cleanup.links import LINK_NOTES
from lookalike.cleanup.planning import create_plan, plan_choices
from lookalike.cleanup.plans import Choice, Move, Outcome, Plan, Removal, Run, Sidecar, SkippedRemoval
from lookalike.cleanup.purge import purge_quarantine
from lookalike.cleanup.quarantine import apply_plan
from lookalike.cleanup.recovery import list_runs
from lookalike.cleanup.undo import undo_run

__all__ = [
    "LINK_NOTES",
    "Choice",
    "Move",
    "Outcome",
    "Plan",
    "Removal",
    "Run",
    "Sidecar",
    "SkippedRemoval",
    "apply_plan",
    "create_plan",
    "list_runs",
    "plan_choices",
    "purge_quarantine",
    "undo_run",
]

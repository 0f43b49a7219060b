"""The response to an action that moves, restores or deletes files."""

from typing import Self

from pydantic import Field

from lookalike import cleanup
from lookalike.cleanup.review import Review
from lookalike.text import format_count, format_size
from lookalike.web.routes.common import Model, Text


class SkippedMove(Model):
    path: Text
    name: Text
    reason: Text

    @classmethod
    def from_removal(cls, skipped: cleanup.SkippedRemoval) -> Self:
        return cls(path=str(skipped.path), name=skipped.path.name, reason=skipped.reason)


class RenamedFile(Model):
    path: Text
    restored_path: Text


class ActionResult(Model):
    message: Text
    """What happened, in words."""
    changed: bool
    """Whether anything changed."""
    moved: list[Text] = Field(default=[])
    """The paths of the files that were removed or restored."""
    left: list[SkippedMove] = Field(default=[])
    """The files that could not be, each with the `reason`."""
    renamed: list[RenamedFile] = Field(default=[])
    """The files whose `path` was in use, each with its `restored_path`."""
    run: int | None = None
    """The run in the cleanup journal."""
    decision: int | None = None
    """The id with which to undo the decision."""
    next: int | None = None
    """The `id` of the next open group."""
    next_position: int | None = None
    """Its `position`."""

    @classmethod
    def from_outcome(cls, outcome: cleanup.Outcome, verb: str) -> Self:
        amount = f"{format_count(len(outcome.done), 'file')}, {format_size(outcome.size)}"
        return cls(
            message=f"{verb} {amount}" if outcome.done else f"nothing was {verb}",
            changed=bool(outcome.done),
            moved=[str(move.path) for move in outcome.done],
            left=[*map(SkippedMove.from_removal, outcome.left)],
            run=outcome.run,
        )

    @classmethod
    def from_undo(cls, outcome: cleanup.Outcome, review: Review) -> Self:
        """Say which files came back under another name, and why any did not come back."""
        if outcome.run is None:
            return cls(message="undone", changed=True)
        result, run = cls.from_outcome(outcome, "put back"), review.runs.get_run(outcome.run)
        renamed = [(m.path, m.target_path) for m in outcome.done if m.target_path and m.target_path != m.path]
        result.renamed = [RenamedFile(path=str(path), restored_path=str(target)) for path, target in renamed]
        notes = [
            f"{path.name} is now {target.name}, since its name is in use" for path, target in renamed[:1]
        ]
        if len(renamed) > 1:
            notes.append(f"{format_count(len(renamed) - 1, 'other file')} also got a new name")
        if run.purged:
            notes.append(
                f"a purge has permanently deleted {format_count(run.purged, 'file')} of this removal"
            )
        if not (outcome.done or outcome.left) and run.restored:
            notes.append("the removal has already been undone")
        return cls.model_validate(dict(result) | {"message": "; ".join([result.message, *notes])})

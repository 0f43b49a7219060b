"""Print a cleanup plan, and the results of `clean`, `undo` and `purge`."""

import os
import shlex
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from lookalike.cleanup import LINK_NOTES, Move, Outcome, Plan, Removal, SkippedRemoval
from lookalike.cli.output import Record, print_message, print_results
from lookalike.index import Index, get_default_index_path
from lookalike.text import format_count, format_size


def format_removals(plan: Plan) -> str:
    text = format_count(len(plan.removals), "copy", "copies")
    if sidecar_count := sum(len(removal.sidecars) for removal in plan.removals):
        text += f" and {format_count(sidecar_count, 'sidecar')}"
    return f"{text} ({format_size(plan.gain)})"


def format_amount(outcome: Outcome) -> str:
    return f"{format_count(len(outcome.done), 'file')} ({format_size(outcome.size)})"


def format_run_arguments(index: Index, outcome: Outcome) -> str:
    """Return the arguments with which `undo` or `purge` selects the run of `outcome`."""
    if index.path == get_default_index_path().expanduser().resolve():
        return str(outcome.run)
    # cmd.exe does not recognize single quotes.
    path = f'"{index.path}"' if os.name == "nt" else shlex.quote(str(index.path))
    return f"{outcome.run} --index {path}"


def print_plan_summary(plan: Plan) -> None:
    verb = "link" if plan.link else "remove"
    print_message(
        f"The plan {verb}s {format_removals(plan)}." if plan.removals else f"There is nothing to {verb}."
    )
    for link_type, count in Counter(each.link_type for each in plan.removals if each.link_type).items():
        print_message(f"It makes {format_count(count, link_type.replace('_', ' '))}. {LINK_NOTES[link_type]}")
    if plan.left:
        pickable_count = sum(each.pickable for each in plan.left)
        hint = f"; --pick can {verb} the {pickable_count:,} marked *" if pickable_count else ""
        print_message(f"It leaves {format_count(len(plan.left), 'copy', 'copies')}{hint}.")
    if lossy_count := sum(each.lossy for each in plan.left):
        copies = format_count(lossy_count, "resized or recompressed copy", "resized or recompressed copies")
        print_message(f"--lossy would free up to {format_size(plan.lossy_gain)} more, in {copies}.")
    if plan.left and len(plan.directories) > 1 and not plan.against:
        print_message(
            f"Each directory keeps its own copy. To {verb} what another one has, name that with --against."
        )
    if plan.emptied_directories:
        print_message(
            f"It empties {format_count(len(plan.emptied_directories), 'directory', 'directories')}."
        )


def print_plan(output_format: str, plan: Plan, outcome: Outcome | None = None) -> None:
    """Print `plan`. With `outcome`, only the files that were moved count as removed."""
    targets = {move.path: move.target_path for move in outcome.done} if outcome else {}
    removals = [each for each in plan.removals if outcome is None or each.path in targets]
    left = [
        _serialize_skipped_removal(each) | {"pickable": each.pickable, "lossy": each.lossy, "size": each.size}
        for each in [*plan.left, *(outcome.left if outcome else ())]
    ]
    occupied = {parent for each in outcome.left for parent in each.path.parents} if outcome else set()
    emptied = [directory for directory in plan.emptied_directories if directory not in occupied]
    print_results(
        output_format,
        document={
            "run": outcome and outcome.run,
            "remove": [_serialize_removal(each, targets) for each in removals],
            "left": left,
            "gain": outcome.size if outcome else plan.gain,
            "lossy_gain": plan.lossy_gain,
            "emptied_directories": emptied,
        },
        columns=[
            "action",
            "path",
            "keep",
            "relation",
            "size",
            "reason",
            "pickable",
            "held",
            "lossy",
            *["link"] * plan.link,
        ],
        rows=_format_plan_rows(removals, targets, left),
        paths=(path for each in removals for path in (each.path, *(s.path for s in each.sidecars))),
        lines=_format_plan_lines(plan),
    )


def _serialize_removal(removal: Removal, targets: dict[Path, Path | None]) -> Record:
    return {
        "path": removal.path,
        "keep": removal.keeper,
        "relation": removal.relation,
        "size": removal.size,
        "picked": removal.picked,
        "sidecars": [sidecar.path for sidecar in removal.sidecars],
        "held": None if removal.link_type else targets.get(removal.path),
    } | ({"link": removal.link_type} if removal.link_type else {})


def _serialize_skipped_removal(left: SkippedRemoval) -> Record:
    return {"path": left.path, "keep": left.keeper, "reason": left.reason}


def _format_plan_rows(
    removals: list[Removal], targets: dict[Path, Path | None], left: list[Record]
) -> Iterator[Record]:
    for removal in removals:
        yield {"action": "link" if removal.link_type else "remove", **_serialize_removal(removal, targets)}
        for each in removal.sidecars:
            record = {"action": "remove", "relation": "sidecar", "path": each.path, "keep": each.kept_path}
            yield record | {"size": each.size, "held": targets.get(each.path)}
    yield from ({"action": "leave", **record} for record in left)


def _format_plan_lines(plan: Plan) -> Iterator[str]:
    """Yield each kept file, followed by its removed and remaining copies; then the emptied directories."""
    sections: dict[Path | None, list[str]] = defaultdict(list)
    for removal in plan.removals:
        action, kind = (
            ("link", removal.link_type.replace("_", " "))
            if removal.link_type
            else ("remove", removal.relation)
        )
        notes = ", ".join([kind, format_size(removal.size), *["picked"] * removal.picked])
        sections[removal.keeper].append(f"  {action:<6}  {removal.path}  [{notes}]")
        sections[removal.keeper] += [f"    with  {sidecar.path}" for sidecar in removal.sidecars]
    for each in plan.left:
        notes = each.reason + (f", {format_size(each.size or 0)}" if each.lossy else "")
        sections[each.keeper].append(f"  leave{'*' if each.pickable else ' '}  {each.path}  [{notes}]")
    for kept_path, lines in sections.items():
        if kept_path:
            yield f"keep      {kept_path}"
        yield from lines
        yield ""
    yield from (f"empties   {directory}" for directory in plan.emptied_directories)


def print_skipped_removals(left: Sequence[SkippedRemoval]) -> None:
    for each in left:
        print_message(
            f"Left {each.path}: {each.reason}" + (f" (kept file: {each.keeper})" if each.keeper else "")
        )


def print_outcome(
    output_format: str, outcome: Outcome, verb: str, format_move: Callable[[Move], str]
) -> None:
    """Print `outcome.done` on standard output, and `outcome.left` on standard error."""
    done = [
        {"path": move.path, "to": move.target_path, "size": move.size, "keep": move.keeper}
        for move in outcome.done
    ]
    left = [_serialize_skipped_removal(each) for each in outcome.left]
    print_results(
        output_format,
        document={"run": outcome.run, "done": done, "left": left},
        columns=["action", "path", "to", "size", "keep", "reason"],
        rows=[*({"action": verb, **row} for row in done), *({"action": "left", **row} for row in left)],
        paths=(move.target_path or move.path for move in outcome.done),
        lines=(f"{verb}  {format_move(move)}" for move in outcome.done),
    )
    print_skipped_removals(outcome.left)

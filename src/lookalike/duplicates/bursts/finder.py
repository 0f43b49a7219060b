"""Merge the groups of copies and the single images of a scope into groups of near-duplicates."""

import dataclasses
import itertools
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from typing import Any

import numpy as np

from lookalike.duplicates.bursts import clustering
from lookalike.duplicates.bursts.clustering import Burst, Neighbors
from lookalike.duplicates.bursts.screening import find_neighbors
from lookalike.duplicates.bursts.shots import SHOT_VERSION, Shot, align_shots, measure_files
from lookalike.duplicates.candidate_pairs.images import Images
from lookalike.duplicates.canonical_selection import get_user_rule
from lookalike.duplicates.grouping import create_group, deduplicate_paths
from lookalike.duplicates.groups import Group, Groups, Member
from lookalike.duplicates.scope import Scope
from lookalike.duplicates.verifier import Verifier
from lookalike.images.find import decode_path
from lookalike.matching.alignment import Alignment, compose_alignments
from lookalike.store import duplicates as store
from lookalike.store.catalogue import Catalogue
from lookalike.store.status import SkippedFile


class BurstFinder:
    """A shot is identified by its content id. The kept file of a group of copies stands for that group."""

    def __init__(self, catalogue: Catalogue, scope: Scope, verifier: Verifier, rule: str | bytes) -> None:
        self._catalogue, self._scope, self._verifier = catalogue, scope, verifier
        self._rule_reason, self._get_rule_score = get_user_rule(rule)
        self._times: dict[int, float] = {}
        self._shots: dict[int, Shot] = {}
        self._members: dict[int, list[Member]] = {}  # the files of each shot, the best first

    def merge_groups(self, groups: Groups, images: Images) -> None:
        """Add the bursts among `images` to `groups`. A burst replaces the groups of copies of its shots."""
        copies = {group.keep.entry.content: group for group in groups}
        grouped = {member.entry.content for group in groups for member in group.files}
        images = images.take_rows(
            ~np.isin(images.ids, list(grouped - copies.keys())) & (images.frame_counts == 1)
        )
        if len(images.ids) < 2:
            return
        rows = store.list_capture_times(self._catalogue.db, self._scope.directory_ids)
        self._times = {
            each: (datetime.fromisoformat(time) - datetime.min).total_seconds() for each, time in rows
        }
        times = np.array([self._times.get(content, np.nan) for content in images.ids.tolist()])
        with ThreadPoolExecutor(self._verifier.scheduler.jobs) as threads:
            neighbors = find_neighbors(images, times, threads)
        scenes = [scene for scene in _split_components(neighbors) if not self._is_timed_sequence(scene)]
        self._load_shots(list(itertools.chain.from_iterable(scenes)), groups.unchecked)
        for content, files in self._scope.get_files(self._shots).items():
            entry, side = deduplicate_paths(files, self._scope, [])[0]
            self._members[content] = [Member(entry, "keeper", side=side)]
        self._members |= {content: copies[content].files for content in copies.keys() & self._members.keys()}
        for done, scene in enumerate(scenes, 1):
            for burst in self._find_bursts(scene, neighbors):
                if group := self._create_group(burst):
                    copies[group.keep.entry.content] = group
                    for content in itertools.islice(burst, 1, None):
                        copies.pop(content, None)
            self._verifier.progress("Grouping shots", done, len(scenes))
        groups[:] = copies.values()

    def _is_timed_sequence(self, scene: list[int]) -> bool:
        return clustering.is_timed_sequence([self._times[each] for each in scene if each in self._times])

    def _load_shots(self, contents: list[int], unchecked: list[SkippedFile]) -> None:
        """Load the measurements of those `contents` that are photos, and compute the missing ones."""
        catalogue, verifier = self._catalogue, self._verifier
        shots = {row[0]: Shot(*row[1:]) for row in store.load_shots(catalogue.db, contents, SHOT_VERSION)}
        files = verifier.locate_files(content for content in contents if content not in shots).values()
        results = verifier.scheduler.map(measure_files, files, lambda file: file.cost)
        for batch in itertools.batched(results, 256, strict=False):
            measured = {file.content: shot for file, shot in batch if isinstance(shot, Shot)}
            unchecked += (
                SkippedFile(decode_path(file.path), "could not be measured")
                for file, shot in batch
                if not isinstance(shot, Shot)
            )
            shots |= measured
            verifier.progress("Measuring shots", len(shots), len(contents))
            rows = ((each, SHOT_VERSION, *shot) for each, shot in measured.items())
            catalogue.save_to_cache(store.save_shots, rows)
        self._shots = {content: shot for content, shot in shots.items() if shot.preview}

    def _find_bursts(self, scene: list[int], neighbors: Neighbors) -> Iterator[Burst]:
        available = self._members.keys() & scene
        may_be_time_lapse = sum(each not in self._times for each in available) > clustering.MAX_TRIPOD_SHOTS
        for best in sorted(available, key=self._rank_shot, reverse=True):
            if best in available:
                burst = clustering.collect_burst(best, neighbors, available, self._times, self._verify_shot)
                if len(burst) > 1 and not (may_be_time_lapse and clustering.is_fixed_camera(burst)):
                    yield burst

    def _rank_shot(self, content: int) -> tuple[Any, ...]:
        member, shot = self._members[content][0], self._shots[content]
        preferences = member.side == "against", not member.entry.is_link, self._get_rule_score(member.entry)
        return *preferences, shot.sharpness + shot.exposure, member.entry.path

    def _verify_shot(self, burst: Burst, content: int, guess: Alignment) -> Alignment | None:
        tags = self._collect_tags(content)
        if tags and any(tags & self._collect_tags(other) for other in burst):
            return None
        return align_shots(self._shots[next(iter(burst))], self._shots[content], guess)

    def _collect_tags(self, content: int) -> set[int]:
        tags = self._scope.constraints.tags
        return {tag for member in self._members[content] for tag in tags.get(member.entry.content, ())}

    def _create_group(self, burst: Burst) -> Group | None:
        best, *others = burst
        members = list(self._members[best])
        for content in others:
            for member in self._members[content]:
                alignment = compose_alignments(burst[content], member.alignment)
                fields: dict[str, Any] = {"edits": (), "is_no_better": False, "alignment": alignment}
                members.append(dataclasses.replace(member, relation="near_duplicate", **fields))
        return create_group(members, self._explain_choice(best, others), self._scope)

    def _explain_choice(self, best: int, others: list[int]) -> str:
        """Name for each other shot what decides against it."""
        names = [
            "in the collection compared against",
            "not a link",
            self._rule_reason,
            "sharpest",
            "best exposed",
        ]
        deciding = set()
        for other in others:
            ranks = zip(self._rank_shot(best)[:3], self._rank_shot(other)[:3], strict=True)
            a, b = self._shots[best], self._shots[other]
            is_sharper = a.sharpness - b.sharpness >= a.exposure - b.exposure
            deciding.add([*(one != another for one, another in ranks), is_sharper, True].index(True))
        return f"{', '.join(names[index] for index in sorted(deciding))} of {len(others) + 1} shots"


def _split_components(neighbors: Neighbors) -> Iterator[list[int]]:
    """Yield the connected components of the graph."""
    seen: set[int] = set()
    for start in neighbors:
        if start not in seen:
            seen.add(start)
            component = [start]
            for shot in component:
                component += (new := [each for each in neighbors[shot] if each not in seen])
                seen.update(new)
            yield component

"""Turn clusters of contents into groups of files, each verified against its canonical file."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Protocol

from lookalike.duplicates.canonical_selection import Candidate, is_no_better_than, select_canonical_file
from lookalike.duplicates.corruption import Variants
from lookalike.duplicates.groups import KINDS, Group, Groups, Member, Side
from lookalike.duplicates.scope import Scope
from lookalike.duplicates.verifier import VerificationRequest
from lookalike.matching.alignment import compose_alignments, invert_alignment
from lookalike.matching.encoding_metadata import EncodingMetadata
from lookalike.matching.verification_result import VerificationResult
from lookalike.progress import Progress
from lookalike.store.entries import Entry
from lookalike.store.status import SkippedFile

MAX_SELECTION_ROUNDS = 3  # verifying against a new canonical file may reveal a better one
BATCH_SIZE = 4000  # clusters whose files are read at once
_FALLBACK_REASON = "the one that all the others match"
_FRAMING_EDITS = frozenset({"extended", "trimmed", "reframed"})
_UNKNOWN_ENCODING = EncodingMetadata(bit_depth=0)

type _Files = list[tuple[Entry, Side]]
type _Encodings = dict[int, EncodingMetadata]


class PairVerifier(Protocol):
    """The source of verification results. `Verifier` documents the methods."""

    def verify_pairs(self, pairs: Iterable[VerificationRequest], count: int) -> None: ...
    def get_result(self, first: int, second: int) -> VerificationResult | None: ...
    def get_encodings(self, contents: list[int]) -> _Encodings: ...


class Grouping:
    """Builds the groups of one search. `rule` is as for `select_canonical_file`."""

    def __init__(
        self, scope: Scope, verifier: PairVerifier, rule: str | bytes, variants: Variants | None = None
    ) -> None:
        self._variants = variants or Variants()
        self._scope, self._verifier, self._rule = scope, verifier, rule
        self._groups = Groups()
        self._files: dict[int, _Files] = {}

    def build_groups(self, clusters: list[list[int]], progress: Progress) -> Groups:
        """Return the groups for `clusters`, each of which lists its center first, and for identical files."""
        repeated = {*self._scope.list_repeated_contents(), *self._variants.files}
        repeated = repeated.difference(self._variants.hidden_contents, *clusters)
        clusters = clusters + [[content] for content in sorted(repeated)]
        for start in range(0, len(clusters), BATCH_SIZE):
            batch = clusters[start : start + BATCH_SIZE]
            files = self._scope.get_files(itertools.chain.from_iterable(batch))
            self._files = {
                content: deduplicate_paths(
                    each + self._variants.files.get(content, []), self._scope, self._groups.unchecked
                )
                for content, each in files.items()
            }
            for rounds_left in reversed(range(MAX_SELECTION_ROUNDS + 1)):
                batch = self._select_centers(batch, may_change=rounds_left > 0)
            progress("Grouping", min(start + BATCH_SIZE, len(clusters)), len(clusters))
        return self._groups

    def select_canonical(self, files: Sequence[Candidate], center: Candidate) -> tuple[Candidate, str]:
        """Return the file to keep, and the reason. Videos override this and `create_member`."""
        return select_canonical_file(files, center, self._rule)

    def create_member(self, file: Candidate, canonical: Candidate) -> Member:
        return _make_member(file, canonical)

    def _select_centers(self, clusters: list[list[int]], may_change: bool) -> list[list[int]]:
        """Add a group for each cluster whose center is canonical. Return the others with new centers."""
        encodings = self._verifier.get_encodings(list(itertools.chain.from_iterable(clusters)))
        changes: list[tuple[list[int], Candidate]] = []
        pairs: list[VerificationRequest] = []
        for cluster in clusters:
            files = list(self._iter_candidates(cluster, encodings))
            if len(files) < 2 or files[0].entry.content != cluster[0]:
                continue
            eligible = files if may_change else [file for file in files if file.entry.content == cluster[0]]
            canonical, reason = self.select_canonical(eligible, files[0])
            if (center := canonical.entry.content) == cluster[0]:
                self._add_group(canonical, files, reason if may_change else _FALLBACK_REASON)
                continue
            inverse = invert_alignment(canonical.result.alignment)
            guesses = {f.entry.content: compose_alignments(inverse, f.result.alignment) for f in files}
            pairs += [(center, other, guess) for other, guess in guesses.items() if other != center]
            changes.append((cluster, canonical))
        self._verifier.verify_pairs(pairs, len(pairs))
        return self._recenter_clusters(changes)

    def _recenter_clusters(self, changes: list[tuple[list[int], Candidate]]) -> list[list[int]]:
        """Return each cluster around its canonical file, and the members that do not match it.

        A cluster that would lose too many members keeps its center, and becomes a group now.
        """
        recentered, unchanged = [], []
        for cluster, canonical in changes:
            center = canonical.entry.content
            others = [content for content in cluster if content != center]
            is_copy = {content: self._verifier.get_result(center, content) for content in others}
            unmatched = [content for content in others if not is_copy[content]]
            if len(unmatched) > self._get_max_dropped_count(canonical, len(others)):
                unchanged.append(cluster)
                continue
            recentered.append([center, *filter(is_copy.get, others)])
            recentered += [unmatched] if cluster[0] in unmatched else [[content] for content in unmatched]
        if unchanged:
            self._select_centers(unchanged, may_change=False)
        return recentered

    def _get_max_dropped_count(self, canonical: Candidate, count: int) -> int:
        """Return how many of `count` members may be dropped because they do not match `canonical`.

        The user's rule may drop any, and a better file a third. A slightly wider frame is worth none.
        """
        if self._scope.against:
            return 0
        if self._rule != "best":
            return count
        return count // 3 if _FRAMING_EDITS.isdisjoint(canonical.result.edits) else 0

    def _iter_candidates(self, cluster: list[int], encodings: _Encodings) -> Iterator[Candidate]:
        results = (self._verifier.get_result(cluster[0], content) for content in cluster[1:])
        for content, result in zip(cluster, (VerificationResult(), *results), strict=True):
            if result:
                for entry, side in self._files.get(content, ()):
                    is_corrupt = self._variants.corruption.get(entry.id) in ("corrupt", "outvoted")
                    yield Candidate(
                        entry, side, encodings.get(content, _UNKNOWN_ENCODING), result, is_corrupt
                    )

    def _add_group(self, canonical: Candidate, files: list[Candidate], reason: str) -> None:
        members = [Member(canonical.entry, "keeper", side=canonical.side, quality=canonical.encoding.quality)]
        members += (self.create_member(file, canonical) for file in files if file is not canonical)
        if group := create_group(members, reason, self._scope):
            self._groups.append(self._variants.annotate_group(group))


def deduplicate_paths(files: _Files, scope: Scope, unchecked: list[SkippedFile]) -> _Files:
    """Keep one path for each of the identical `files`.

    A file on both sides counts as "against", and is appended to `unchecked`.
    """
    if len(files) == 1:
        return files
    first: dict[object, tuple[Entry, Side]] = {}
    files = scope.constraints.omit_separated_files(files)
    for entry, side in sorted(files, key=lambda file: file[1] != "against"):
        first_entry, first_side = first.setdefault(entry.identity, (entry, side))
        if first_side != side:
            unchecked.append(SkippedFile(entry.path, "on both sides", f"one file with {first_entry.path}"))
    return list(first.values())


def create_group(members: list[Member], reason: str, scope: Scope) -> Group | None:
    """Return the group that keeps the first of `members`, or None if `scope` does not list it."""
    keep, others = members[0], []
    seen, marked = {keep.entry.content}, scope.constraints.marked_identical_contents
    for member in members[1:]:
        if not (member.entry.content in seen and member.entry.content in marked):
            others.append(member)
            seen.add(member.entry.content)
    if not others or (scope.against and all(member.side == keep.side for member in others)):
        return None
    others.sort(key=Member.get_sort_key)
    kind = KINDS[KINDS.index(others[-1].relation)]
    return Group(kind, keep, [keep, *others], reason, _count_reclaimable_bytes(others))


def _count_reclaimable_bytes(copies: list[Member]) -> int:
    """Sum the sizes of the true copies on the own side. One file of each edit is no true copy."""
    kept_edits = {member.entry.content for member in copies if member.side == "against"}
    byte_count = 0
    for member in copies:
        if member.side == "own" and not member.entry.is_link:
            if member.relation != "edited" or member.entry.content in kept_edits:
                byte_count += member.entry.size
            kept_edits.add(member.entry.content)
    return byte_count


def _make_member(file: Candidate, canonical: Candidate) -> Member:
    entry, side, encoding, result, _ = file
    if entry.content == canonical.entry.content:
        return Member(entry, "identical", (), side, True, encoding.quality)
    extra_metadata = canonical.encoding.list_missing_metadata(encoding)
    comparison = is_no_better_than(file, canonical), encoding.quality, extra_metadata, result.alignment
    return Member(entry, result.relation, result.edits, side, *comparison)

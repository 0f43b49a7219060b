"""The names of the issues and of the columns. Importing this loads no NumPy."""

from collections.abc import Iterable

from lookalike.errors import UsageError

ISSUES = {
    "corrupt": "cannot be decoded",
    "blank": "is one flat color",
    "dark": "is underexposed",
    "bright": "is overexposed",
    "blurry": "has no sharp edge",
    "odd_size": "has an unusual size or shape",
    "duplicate": "has a copy in the same split",
    "leak": "has a copy in another split",
    "outlier": "is unlike every class",
    "mislabelled": "looks like another class",
}
"""Each issue with its meaning, in the order of reports."""
ISSUE_THRESHOLD = 0.5  # a higher score is an issue
SCORE_COLUMNS = {f"{issue}_score": issue for issue in ISSUES}
COLUMNS = (
    *("path", "label", "split", "issues", "suggested_label", "duplicate_partner", "leak_partner"),
    *("conflicting_label", "exclude", "width", "height", "error", *SCORE_COLUMNS),
)


def parse_issues(names: str | Iterable[str]) -> list[str]:
    """Return the issues in `names`, which may be separated by commas. "any" is returned as it is."""
    texts = [names] if isinstance(names, str) else names
    parts = (part.strip().lower().replace("-", "_") for text in texts for part in text.split(","))
    issues = ["mislabelled" if part == "mislabeled" else part for part in parts]
    if unknown := [issue for issue in issues if issue not in [*ISSUES, "any"]]:
        raise UsageError(f"unknown issue {unknown[0]!r}; the issues are {', '.join(ISSUES)} and any")
    return issues

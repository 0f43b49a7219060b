"""The order of names in a file manager: numbers by their value, and letters without case or accents."""

import os
import re
import unicodedata

_NUMBER = re.compile("0*([0-9]+)")
_ACCENT = re.compile("[\u0300-\u036f]")


def compute_sort_key(name: bytes) -> tuple[str, bytes]:
    """Each number is prefixed with its length, and the suffix's dot sorts first: a.jpg, then a copy.jpg."""
    text = os.fsdecode(name).casefold()
    if not text.isascii():
        text = _ACCENT.sub("", unicodedata.normalize("NFKD", text))
    text = _NUMBER.sub(lambda match: f"0{chr(len(match[1]))}{match[1]}", text.replace(".", "\0"))
    return text, name

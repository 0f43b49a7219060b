"""Classify file names. Of identical files, one with a name that a person typed holds more information."""

import re
import unicodedata

# What file managers add to a duplicate's name, in the most common system languages.
_COPY_WORD = re.compile(r"copy|duplicate|[ck][oóò]p(?:i[aeo]?|ya)|коп[иі]я|の?コピー|副本|拷贝|複製|복사본")
# Whole phrases that file managers, sync clients and `undo` add.
_COPY_PHRASE = re.compile(
    r"^kopie v[oa]n |\([^()]*\b(?:copy|restored|conflict\w*)\b[^()]*\)|\.sync-conflict-.*", re.IGNORECASE
)
# What cameras, screenshot tools, messengers, browsers and backup tools put in the names that they generate.
_GENERATED_WORD = re.compile(
    r"(?:mv)?img|images?|imagen|dsc[nf]?|gopr|cimg|imgp|pxl|dji|pic(?:t|ture)?|photo|foto|pano|burst|cover"
    r"|hdr|portrait|night|raw|original|edited|export|backup|bak|conflict(?:ed)?|sync|scan|screen(?:shot)?"
    r"|shot|bildschirmfoto|captur[ae]|écran|pantalla|whatsapp|signal|telegram|snapchat|received|download"
    r"|file|unnamed|untitled|unknown|te?mp|thumb(?:nail)?|fullsizerender|ios|android|win|pro|jpe?g|png|heic"
)
# The DCF standard's four characters and four digits, unless they may be a word and a year.
_CAMERA_NAME = re.compile(r"^(?![A-Z]{4}(?:19|20))[A-Z0-9_]{4}\d{4}")
_TOKEN = re.compile(r"[^\W_]+")
_WORD = re.compile(r"(\D+)\d{0,4}")  # with a year or a counter; more mixing of digits makes an identifier
_HEXADECIMAL = re.compile(r"(?=.*\d)[0-9a-f]+|[a-f]{4}")  # part of a hash or a UUID
_NUMBERED_COPY = re.compile(r"\(\d+\)$")
MIN_ASCII_WORD_LENGTH = 3  # letters; shorter tokens are prefixes and flags, as in FB_IMG and WA0001
TIMESTAMP_DIGITS = 12  # a date and a time of day, which programs write in any language


def score_name(stem: str) -> int:
    """Return how likely a person typed `stem`, from 0 for a generated name to 3 for a descriptive one."""
    stem = _COPY_PHRASE.sub("", stem)
    words = [word for word in _split_words(_CAMERA_NAME.sub("", stem)) if not _COPY_WORD.fullmatch(word)]
    unknown_words = [word for word in words if not _GENERATED_WORD.fullmatch(word)]
    digit_count = sum(map(str.isdigit, stem))
    if any(len(word) >= MIN_ASCII_WORD_LENGTH or not word.isascii() for word in unknown_words):
        return 1 if digit_count >= TIMESTAMP_DIGITS else 3
    is_default_name = len(words) == 1 and not unknown_words  # such as "image"
    return 0 if digit_count or is_default_name else 2


def is_copy_name(stem: str) -> bool:
    """Return whether `stem` is marked as a duplicate, as in "a copy", "a - Kopie" and "a (1)"."""
    is_marked = _NUMBERED_COPY.search(stem) or _COPY_PHRASE.search(stem)
    return bool(is_marked) or any(map(_COPY_WORD.fullmatch, _split_words(stem)))


def _split_words(stem: str) -> list[str]:
    tokens = _TOKEN.findall(unicodedata.normalize("NFC", stem).lower())
    matches = (_WORD.fullmatch(token) for token in tokens if not _HEXADECIMAL.fullmatch(token))
    return [match[1] for match in matches if match]

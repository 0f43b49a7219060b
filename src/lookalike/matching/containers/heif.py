"""The boxes and items of a HEIF or AVIF file (ISO base media file format). Items are compared as stored."""

from collections import defaultdict
from collections.abc import Iterator

from lookalike.matching.containers.parts import Part, Role, find_unreferenced, format_fourcc, read_range

_CODING_PROPERTIES = {"ispe", "pixi", "hvcC", "av1C", "pasp", "irot", "imir", "clap"}


class _Reader:
    """Reads big-endian fields in sequence."""

    def __init__(self, data: memoryview) -> None:
        self.data, self.offset = data, 0

    def read_bytes(self, length: int) -> memoryview:
        self.offset += length
        return read_range(self.data, self.offset - length, length)

    def read_integer(self, size: int) -> int:
        return int.from_bytes(self.read_bytes(size))

    def read_version(self) -> int:
        return self.read_integer(4) >> 24

    def read_boxes(self) -> Iterator[tuple[str, _Reader]]:
        """Yield the type and payload of each remaining box."""
        while (start := self.offset) < len(self.data):
            length, box_type = self.read_integer(4), format_fourcc(self.read_bytes(4))
            length = self.read_integer(8) if length == 1 else length or len(self.data) - start
            yield box_type, _Reader(self.read_bytes(start + length - self.offset))


def split_file(data: memoryview) -> Iterator[Part]:
    file, ranges, end = _Reader(data), [], 0
    for box_type, box in file.read_boxes():
        length = file.offset - end - (len(box.data) if box_type == "mdat" else 0)
        ranges.append((end, length))
        end = file.offset
        if box_type == "meta":
            yield from _split_meta(box, data, ranges)
        elif box_type == "ftyp":
            yield Part(Role.LAYOUT, "ftyp box", box.data)
        elif box_type != "mdat":
            yield Part(Role.METADATA, f"{box_type} box", box.data)
    yield from find_unreferenced(data, ranges)


def _split_meta(meta: _Reader, data: memoryview, ranges: list[tuple[int, int]]) -> Iterator[Part]:
    """Items other than the primary image, its tiles and its thumbnails are metadata, as a depth map is."""
    meta.read_version()
    children = list(meta.read_boxes())
    if len(boxes := dict(children)) < len(children):
        raise ValueError("repeated box in the meta box")
    pitm, iinf, iloc, iprp = (boxes.pop(name) for name in ("pitm", "iinf", "iloc", "iprp"))
    primary_id = pitm.read_integer(4 if pitm.read_version() else 2)
    image_ids = {primary_id}
    yield Part(Role.LAYOUT, "pitm box", pitm.data)
    if iref := boxes.pop("iref", None):
        id_size = 4 if iref.read_version() else 2
        for reference_type, box in iref.read_boxes():
            source_id = box.read_integer(id_size)
            target_ids = [box.read_integer(id_size) for _ in range(box.read_integer(2))]
            if reference_type == "dimg" and source_id == primary_id:
                image_ids.update(target_ids)
            elif reference_type == "thmb" and target_ids == [primary_id]:
                image_ids.add(source_id)
            if reference_type != "cdsc":  # which only attaches a metadata item to an image
                yield Part(Role.LAYOUT, f"{reference_type} reference", box.data)

    yield Part(Role.LAYOUT, "iprp box", iprp.data)
    for name, box in dict(iprp.read_boxes())["ipco"].read_boxes():
        if name not in _CODING_PROPERTIES and (name, box.data[:4]) != ("colr", b"nclx"):
            yield Part(Role.METADATA, f"{name} property", box.data)

    idat, idat_ranges = boxes.pop("idat", _Reader(data[:0])).data, list[tuple[int, int]]()
    extents = _read_extents(iloc, [(data, ranges), (idat, idat_ranges)])
    iinf.read_integer(4 if iinf.read_version() else 2)
    for _, entry in iinf.read_boxes():
        if (version := entry.read_version()) < 2:
            raise ValueError(f"unsupported item entry version {version}")
        item_id = entry.read_integer(2 if version == 2 else 4)
        role = Role.LAYOUT if item_id in image_ids else Role.METADATA
        description = entry.data[entry.offset :]  # protection index, type, name and MIME type
        label = f"{format_fourcc(description[2:6])} item"
        yield from (Part(role, label, piece) for piece in (description, *extents.pop(item_id, ())))
    if extents:
        raise ValueError(f"item {min(extents)} has no entry")
    yield from find_unreferenced(idat, idat_ranges)
    for name, box in boxes.items():
        yield Part(Role.LAYOUT if name in ("hdlr", "dinf") else Role.METADATA, f"{name} box", box.data)


def _read_extents(
    iloc: _Reader, sources: list[tuple[memoryview, list[tuple[int, int]]]]
) -> dict[int, list[memoryview]]:
    """Return each item's data. `sources` has, by construction method, a buffer and its referenced ranges."""
    version, extents = iloc.read_version(), defaultdict(list)
    offset_size, length_size = divmod(iloc.read_integer(1), 16)
    base_size, index_size = divmod(iloc.read_integer(1), 16)
    id_size = 4 if version == 2 else 2
    for _ in range(iloc.read_integer(id_size)):
        item_id = iloc.read_integer(id_size)
        source, ranges = sources[iloc.read_integer(2) if version else 0]
        if iloc.read_integer(2):
            raise ValueError(f"item {item_id} is stored in another file")
        base = iloc.read_integer(base_size)
        for _ in range(iloc.read_integer(2)):
            iloc.read_integer(index_size if version else 0)
            start = base + iloc.read_integer(offset_size)
            if not (length := iloc.read_integer(length_size)):
                raise ValueError(f"item {item_id} has an extent without a length")
            ranges.append((start, length))
            extents[item_id].append(read_range(source, start, length))
    return extents

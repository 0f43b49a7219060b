"""Write AppleDouble files in the layout of macOS."""

import struct

EMPTY_FORK = (bytes(16) + b"This resource fork intentionally left blank   ").ljust(286, b"\0")


def encode_apple_double(attributes, finder_info=bytes(32), fork=EMPTY_FORK):
    names = [name.encode() + b"\0" for name in attributes]
    entry_lengths = [(11 + len(name) + 3) // 4 * 4 for name in names]
    table, end = b"", 120 + sum(entry_lengths)
    for name, value, length in zip(names, attributes.values(), entry_lengths, strict=True):
        table += (struct.pack(">IIHB", end, len(value), 0, len(name)) + name).ljust(length, b"\0")
        end += len(value)
    header = struct.pack(">II16sH", 0x51607, 0x20000, b"Mac OS X        ", 2)
    header += struct.pack(">6I", 9, 50, end - 50, 2, end, len(fork)) + finder_info + bytes(2)
    header += b"ATTR" + bytes(30) + struct.pack(">H", len(names))
    return header + table + b"".join(attributes.values()) + fork

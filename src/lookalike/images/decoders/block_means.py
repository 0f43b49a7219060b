"""A baseline JPEG at an eighth of its size, by skipping all but the first coefficient of each block.

At that scale a pixel is the mean of an 8×8 block, which is the block's DC coefficient (ITU-T T.81,
A.3.3). libjpeg still decodes the other 63 one at a time, and for a camera's photo that is nearly all
the work of indexing. To skip them it is enough to know how many bits they take, and one look-up
gives that for several at once.

Only valid baseline files are read here. For anything else the result is None, and the caller uses libjpeg.
"""

import numpy as np

from lookalike.images.decoders.file_structure import ADOBE, START_OF_SCAN, iter_segments
from lookalike.jit import kernel

_DQT, _DHT, _DRI = 0xDB, 0xC4, 0xDD
_SEQUENTIAL_FRAMES = (0xC0, 0xC1)
_LOOKAHEAD_BITS = 12  # bits per table look-up; the table must fit in the L1 cache
_EOB_FLAG = 128  # added to a step's count of coefficients if it ends the block
_PADDING_BYTES = 4096  # bytes after the data, more than an MCU of 10 blocks takes: bounds are checked per MCU
_MAX_TRAILING_BYTES = 64  # bytes that some encoders leave before the end marker
_RUN_BYTES = 128  # copied at a time; about one byte in 200 is 0xFF
u64 = np.uint64  # unsigned indices spare Numba its test for negative ones
i32 = np.int32


def decode_block_means(data: bytes) -> np.ndarray | None:
    """Return RGB pixels for a YCbCr file. Subsampled chroma has one value per MCU."""
    dc_quantizers, huffman_tables, restart_interval, frame = {}, {}, 0, b""
    for marker, start, end in iter_segments(data):
        payload = data[start:end]
        if marker == START_OF_SCAN and end < len(data):
            break
        if marker == ADOBE and payload[11:12] != b"\1":
            return None  # not YCbCr
        if marker in _SEQUENTIAL_FRAMES:
            frame = payload
        if marker == _DRI:
            restart_interval = int.from_bytes(payload[:2])
        while marker == _DQT and payload:
            width = 2 if payload[0] >> 4 else 1
            dc_quantizers[payload[0] & 15], payload = (
                int.from_bytes(payload[1 : 1 + width]),
                payload[1 + 64 * width :],
            )
        while marker == _DHT and payload:
            length = 17 + sum(payload[1:17])
            huffman_tables[payload[0]], payload = payload[1:length], payload[length:]
    else:
        return None
    if (
        len(frame) != 15
        or frame[6::3] == b"RGB"
        or len(payload) != 10
        or payload[1:7:2] != frame[6::3]
        or payload[7:] != b"\0\x3f\0"
    ):
        return None  # not a single scan of all three channels
    x_sampling, y_sampling = divmod(frame[7], 16)
    if not (1 <= x_sampling <= 2 and 1 <= y_sampling <= 2 and frame[10] == frame[13] == 0x11):
        return None
    try:
        quantizers = np.array([dc_quantizers[index] for index in frame[8::3]], np.int64)
        scan_tables = [
            huffman_tables[index] for pair in payload[2:8:2] for index in (pair >> 4, 16 + (pair & 15))
        ]
    except KeyError:
        return None
    codes = np.zeros((6, 1 << 16), np.uint16)  # DC and AC for each channel
    skips = np.empty((3, 1 << _LOOKAHEAD_BITS), np.uint16)
    for index, table in enumerate(scan_tables):
        if not _fill_codes(np.frombuffer(table.ljust(16, b"\0"), np.uint8), codes[index]):
            return None
    for channel in range(3):
        _fill_skips(codes[2 * channel + 1], skips[channel])

    stream = np.empty(len(data) - end + _PADDING_BYTES, np.uint8)
    length = _unstuff_bytes(np.frombuffer(data, np.uint8, offset=end), stream)
    stream[max(length, 0) :] = 0
    rows, columns = (-(-int.from_bytes(frame[offset : offset + 2]) // 8) for offset in (1, 3))
    mcus = np.empty(
        (-(-rows // y_sampling), -(-columns // x_sampling), x_sampling * y_sampling + 2), np.int16
    )
    if not _decode_dc_coefficients(
        stream, length, codes, skips, restart_interval, mcus.reshape(-1, mcus.shape[2])
    ):
        return None
    pixels = np.empty((rows, columns, 3), np.uint8)
    _convert_to_rgb(mcus, quantizers, x_sampling - 1, y_sampling - 1, pixels)
    return pixels


@kernel()
def _fill_codes(table: np.ndarray, codes: np.ndarray) -> bool:
    """For any 16 bits, the symbol whose code starts them, times 256, plus that code's length (T.81, C)."""
    position, symbol = 0, 16
    for length in range(1, 17):
        span = 1 << (16 - length)
        for _ in range(table[length - 1]):
            if position + span > len(codes) or symbol >= len(table):
                return False
            entries = codes[position : position + span]
            for i in range(span):
                entries[i] = 256 * table[symbol] + length
            position += span
            symbol += 1
    return True


@kernel()
def _fill_skips(codes: np.ndarray, skips: np.ndarray) -> None:
    """For any window of bits: the coefficients that its complete codes skip, times 256, plus their bits.

    A symbol is a run of zeros and the number of bits in the value that follows (T.81, F.1.2.2).
    """
    for window in range(len(skips)):
        bits = skipped = 0
        while bits < _LOOKAHEAD_BITS and skipped < 48:  # so that a count stays below 64
            code = codes[(window << (16 - _LOOKAHEAD_BITS + bits)) & 0xFFFF]
            length, size, run = code & 255, (code >> 8) & 15, code >> 12
            if length == 0 or bits + length > _LOOKAHEAD_BITS:
                break
            bits += length + size
            skipped += _EOB_FLAG if size == 0 and run < 15 else run + 1
        skips[window] = 256 * (skipped if bits else 64) + bits


@kernel()
def _unstuff_bytes(scan_data: np.ndarray, stream: np.ndarray) -> int:
    """Copy up to the end marker, dropping stuffed zeros. Return the length, or -1 at any other marker."""
    source = target = u64(0)
    last = u64(max(0, len(scan_data) - 1))
    while source < last:
        # Copy a whole run with vector instructions, and keep it up to its first 0xFF.
        run, out = scan_data[source : min(source + u64(_RUN_BYTES), last)], stream[target:]
        count = np.uint8(len(run))
        for i in range(len(run)):
            out[i] = run[i]
            count = min(count, np.uint8(i + 1 if run[i] == 0xFF else _RUN_BYTES))
        source += u64(count)
        target += u64(count)
        if scan_data[source - u64(1)] == 0xFF:
            if scan_data[source] == 0:
                source += u64(1)
            elif scan_data[source] >> 3 != 0xD0 >> 3:  # restart markers stay in the stream
                return int(np.int64(target)) - 1 if scan_data[source] == 0xD9 else -1
    return -1


@kernel(inline="always")
def _peek_bits(stream: np.ndarray, position: np.uint64) -> np.uint64:
    """At least 57 bits from a position in bits, at the top of a word. This compiles to one load."""
    offset, word = position >> u64(3), u64(0)
    for i in range(8):
        word |= u64(stream[offset + u64(i)]) << u64(56 - 8 * i)
    return word << (position & u64(7))


@kernel()
def _decode_dc_coefficients(
    stream: np.ndarray,
    length: int,
    codes: np.ndarray,
    skips: np.ndarray,
    restart_interval: int,
    mcus: np.ndarray,
) -> bool:
    """Fill `mcus` with the DC coefficient of each block. Return whether the data ends with the last one."""
    position, end = u64(0), u64(8 * max(0, length))
    short_codes = np.empty((3, 256), np.uint16)  # the DC codes of up to 8 bits, which stay in the L1 cache
    for i in range(short_codes.size):
        short_codes[i >> 8, i & 255] = codes[2 * (i >> 8), (i & 255) << 8]
    predictors = np.zeros(3, np.int64)
    count, block_count = mcus.shape
    next_restart = restart_interval if restart_interval else count
    for mcu in range(count):
        if mcu == next_restart:
            position = (position + u64(7)) & ~u64(7)
            if _peek_bits(stream, position) >> u64(48) != u64(0xFFD0 + (mcu // restart_interval - 1) % 8):
                return False
            position += u64(16)
            next_restart += restart_interval
            predictors[0] = predictors[1] = predictors[2] = 0
        for block in range(block_count):
            channel = u64(max(0, block - block_count + 3))
            word = _peek_bits(stream, position)
            code = u64(short_codes[channel, word >> u64(56)])
            if not u64(0) < code & u64(255) <= u64(8):
                code = u64(codes[u64(2) * channel, word >> u64(48)])
            bit_count, size = code & u64(255), code >> u64(8)
            if bit_count == u64(0) or size > u64(11):
                return False
            value = np.int64(((word << bit_count) >> u64(1)) >> (u64(63) - size))
            predictors[channel] += (
                value if 2 * value >= 1 << np.int64(size) else value + 1 - (1 << np.int64(size))
            )
            mcus[mcu, block] = predictors[channel]
            bit_count += size

            decoded_count = u64(1)  # coefficients
            while True:
                # `word` is from one step back, so that loading the next does not delay the look-up.
                next_word = _peek_bits(stream, position + bit_count)
                step = u64(skips[channel, (word << bit_count) >> u64(64 - _LOOKAHEAD_BITS)])
                position += bit_count
                word, bit_count, next_count = next_word, step & u64(255), decoded_count + (step >> u64(8))
                if next_count >= u64(64):
                    if next_count - u64(_EOB_FLAG) < u64(64):
                        break
                    # A long code, or a block that is full without an EOB code: take one symbol.
                    code = u64(codes[u64(2) * channel + u64(1), word >> u64(48)])
                    size, run = (code >> u64(8)) & u64(15), code >> u64(12)
                    bit_count, next_count = (code & u64(255)) + size, decoded_count + run + u64(1)
                    if code == u64(0):
                        return False
                    if next_count >= u64(64) or (size == u64(0) and run < u64(15)):
                        break
                decoded_count = next_count
            position += bit_count
        if position > end:
            return False
    return bool(end - position < u64(8 * _MAX_TRAILING_BYTES))


@kernel()
def _convert_to_rgb(
    mcus: np.ndarray, quantizers: np.ndarray, x_shift: int, y_shift: int, pixels: np.ndarray
) -> None:
    """JFIF's YCbCr to RGB, rounded as libjpeg does. `x_shift` and `y_shift` are 1 where chroma is halved."""
    width, chroma = pixels.shape[1], mcus.shape[2] - 2
    planes = np.empty((3, width), np.int32)
    luma, blue, red = planes[0], planes[1], planes[2]
    for y in range(len(pixels)):
        row, out = mcus[y >> y_shift], pixels[y].ravel()
        for x in range(width):
            column = u64(x >> x_shift)
            luma[x] = row[column, u64(((y & y_shift) << x_shift) + (x & x_shift))]
            blue[x], red[x] = row[column, u64(chroma)], row[column, u64(chroma + 1)]
        for channel in range(3):  # This loop and the next vectorize, in 32 bits.
            plane, quantizer = planes[channel], i32(quantizers[channel])
            for x in range(width):
                plane[x] = min(i32(127), max(i32(-128), i32(i32(plane[x] * quantizer + 4) >> 3)))
        for x in range(width):
            out[3 * x] = _add_chroma(luma[x], 91881 * red[x])
            out[3 * x + 1] = _add_chroma(luma[x], -22554 * blue[x] - 46802 * red[x])
            out[3 * x + 2] = _add_chroma(luma[x], 116130 * blue[x])


@kernel()
def _add_chroma(luma: int, term: int) -> np.int32:
    """Return a sample from `luma`, which is centered on 0, and a `term` in 16-bit fixed point."""
    return min(i32(255), max(i32(0), i32(luma + 128 + (i32(term + 32768) >> 16))))

"""Kernels that quantize each pixel's color, gradient, color difference and structure tensor to states.

Each fills its last arguments. Inner loops run over flat arrays of narrow integers, so that they vectorize.
"""

import numpy as np
from numpy import int16, int32, uint8, uint16

from lookalike.jit import kernel


@kernel(inline="always")
def _sum_weighted(r: int, g: int, b: int, r_weight: int, g_weight: int, b_weight: int, offset: int) -> uint16:
    """Return a weighted sum with weights in 256ths. The casts keep the compiler from widening to 64 bits."""
    total = uint16(uint16(uint16(r_weight * r) + uint16(g_weight * g)) + uint16(b_weight * b))
    return uint16(total + offset) >> 8


@kernel()
def convert_colors(
    pixels: np.ndarray, palette_table: np.ndarray, planes: np.ndarray, states: np.ndarray
) -> None:
    """Fill `planes` with the Y, Cr and Cb of RGB `pixels`, and `states` with those of the four palettes."""
    source, colors = pixels.ravel(), np.empty(planes[0].size, np.uint16)
    luma, red, blue = planes[0].ravel(), planes[1].ravel(), planes[2].ravel()
    for i in range(len(colors)):
        r, g, b = source[3 * i], source[3 * i + 1], source[3 * i + 2]
        colors[i] = uint16(uint16(uint16(r >> 3) << 10) | uint16(uint16(g >> 3) << 5)) | uint16(b >> 3)
        luma[i] = _sum_weighted(r, g, b, 77, 150, 29, 128)
        red[i] = _sum_weighted(r, g, b, 128, -107, -21, 32895)
        blue[i] = _sum_weighted(r, g, b, -43, -85, 128, 32895)
    entries = np.empty(len(colors), np.uint32)
    for i in range(len(entries)):
        entries[i] = palette_table[colors[i]]
    for palette in range(4):
        out = states[palette].ravel()
        for i in range(len(entries)):
            out[i] = entries[i] >> np.uint32(8 * palette)


@kernel()
def downsample_planes(planes: np.ndarray, half: np.ndarray) -> None:
    """Fill each plane of `half` with the means of the 2 × 2 blocks of that in `planes`."""
    for p in range(len(half)):
        for y in range(half.shape[1]):
            upper, lower, out = planes[p, 2 * y], planes[p, 2 * y + 1], half[p, y]
            for x in range(len(out)):
                out[x] = uint16(upper[2 * x] + upper[2 * x + 1] + lower[2 * x] + lower[2 * x + 1] + 2) >> 2


@kernel()
def quantize_magnitudes(plane: np.ndarray, states: np.ndarray) -> None:
    """Quantize the gradient's larger component plus half the smaller to 8 levels."""
    up, left, right, down, out = _slice_neighbors(plane, states)
    for i in range(len(down) - 1):
        magnitude, level = _compute_gradient(left[i], right[i], up[i], down[i])[4], uint8(0)
        for threshold in (3, 5, 9, 17, 29, 50, 88):
            level = uint8(level + (magnitude >= threshold))
        out[i] = level
    _replicate_border(states)


@kernel()
def quantize_directions(plane: np.ndarray, states: np.ndarray) -> None:
    """A state is 0 where flat, else 1 + one of 8 directions clockwise from right, + 8 if strong."""
    up, left, right, down, out = _slice_neighbors(plane, states)
    for i in range(len(down) - 1):
        gx, gy, ax, ay, magnitude = _compute_gradient(left[i], right[i], up[i], down[i])
        horizontal, vertical = uint8(1 if gx > 0 else 5), uint8(3 if gy > 0 else 7)
        diagonal = uint8((2 if gx > 0 else 4) if gy > 0 else (8 if gx > 0 else 6))
        sector = horizontal if int16(12 * ay) < int16(5 * ax) else diagonal
        sector = vertical if int16(12 * ax) < int16(5 * ay) else sector
        out[i] = uint8(0) if magnitude < 6 else uint8(sector + (8 if magnitude >= 29 else 0))
    _replicate_border(states)


@kernel(inline="always")
def _slice_neighbors(plane: np.ndarray, states: np.ndarray) -> tuple[np.ndarray, ...]:
    """Return flat views that start at the first interior pixel's four neighbors, and at its state."""
    flat, width = plane.ravel(), plane.shape[1]
    return flat[1:], flat[width:], flat[width + 2 :], flat[2 * width + 1 :], states.ravel()[width + 1 :]


@kernel()
def _replicate_border(states: np.ndarray) -> None:
    height, width = states.shape
    for y in range(1, height - 1):
        states[y, 0], states[y, width - 1] = states[y, 1], states[y, width - 2]
    for x in range(width):
        states[0, x], states[height - 1, x] = states[1, x], states[height - 2, x]


@kernel(inline="always")
def _compute_gradient(left: int, right: int, up: int, down: int) -> tuple[int16, int16, int16, int16, int16]:
    """Return the gradient's x and y components, their absolute values, and its approximate magnitude."""
    gx, gy = int16(int16(right) - int16(left)), int16(int16(down) - int16(up))
    ax, ay = int16(max(gx, int16(-gx))), int16(max(gy, int16(-gy)))
    return gx, gy, ax, ay, int16(max(ax, ay) + (min(ax, ay) >> 1))


@kernel()
def quantize_differences(planes: np.ndarray, dy: int, dx: int, states: np.ndarray) -> None:
    """Quantize the difference to the pixel at offset (`dy`, `dx`): 7 levels of Y × 5 of Cr × 5 of Cb.

    The last `dx` columns and `dy` rows have no such pixel, and get state 175.
    """
    _, height, width = planes.shape
    out, shift = states.ravel(), dy * width + dx
    for i in range(len(out)):
        out[i] = 0
    for p, (factor, small, middle, large) in enumerate(((25, 3, 10, 30), (5, 2, 6, 256), (1, 2, 6, 256))):
        current = planes[p].ravel()
        shifted, zero_level = current[shift:], 3 if p == 0 else 2
        for i in range(len(shifted)):
            difference, level = int16(int16(shifted[i]) - int16(current[i])), uint8(zero_level)
            for threshold in (int16(small), int16(middle), int16(large)):
                level = uint8(level + (difference >= threshold) - (int16(-difference) >= threshold))
            out[i] += uint8(factor * level)
    for y in range(height):
        for x in range(width - dx if y < height - dy else 0, width):
            states[y, x] = 175


@kernel()
def quantize_structure_tensor(plane: np.ndarray, energies: np.ndarray, orientations: np.ndarray) -> None:
    """Quantize the structure tensor of each 4 × 4 cell.

    An energy is from 0 to 7. An orientation is 0 if smooth, 1 and 2 if weak and strong but isotropic,
    and 3 to 7 for vertical to horizontal lines.
    """
    height, width = plane.shape
    xx, yy, xy = np.empty(width, int32), np.empty(width, int32), np.empty(width, int32)
    for row in range(height // 4):
        for x in range(width):
            xx[x] = yy[x] = xy[x] = 0
        for y in range(max(1, 4 * row), min(height - 1, 4 * row + 4)):
            up, current, down = plane[y - 1], plane[y], plane[y + 1]
            for x in range(width - 2):
                gx, gy = int32(current[x + 2]) - int32(current[x]), int32(down[x + 1]) - int32(up[x + 1])
                xx[x + 1] += gx * gx
                yy[x + 1] += gy * gy
                xy[x + 1] += gx * gy
        for cell in range(width // 4):
            x = 4 * cell
            a = np.float32(int32(xx[x] + xx[x + 1] + xx[x + 2] + xx[x + 3]))
            b = np.float32(int32(yy[x] + yy[x + 1] + yy[x + 2] + yy[x + 3]))
            c = np.float32(int32(2 * (xy[x] + xy[x + 1] + xy[x + 2] + xy[x + 3])))
            energy, cosine_term, sine_term = uint8(0), a - b, abs(c)
            for threshold in (3, 6, 11, 19, 32, 52, 85):
                energy = uint8(energy + (a + b >= np.float32(16 * threshold * threshold)))
            sector = uint8(3)
            for cotangent in (2.414, 0.414, -0.414, -2.414):
                sector = uint8(sector + (cosine_term < np.float32(cotangent) * sine_term))
            is_coherent = cosine_term * cosine_term + c * c >= np.float32(0.36) * (a + b) * (a + b)
            energies[row, cell] = energy
            orientation = sector if is_coherent else uint8(1 + (energy > 4))
            orientations[row, cell] = uint8(0) if energy < 2 else orientation

"""The kernels that quantize and count pixels, against NumPy and hand calculations."""

import colorsys
from itertools import chain

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lookalike.methods.markov import bin_maps, counting, palettes, states
from lookalike.methods.markov.blocks import BLOCKS, STARTS, WEIGHTS, compute_histograms
from lookalike.methods.markov.maps import MAP_NAMES, compute_state_maps, compute_zones
from lookalike.methods.transitions import count_pairs, count_transitions


@st.composite
def images(draw, min_side=8, max_side=40):
    """Noise of some contrast about some color, so that every threshold is met from both sides."""
    rng = np.random.default_rng(draw(st.integers(0, 999)))
    shape = (draw(st.integers(min_side, max_side)), draw(st.integers(min_side, max_side)), 3)
    contrast = draw(st.sampled_from([0, 2, 6, 20, 60, 300]))
    return rng.normal(rng.integers(0, 256, 3), contrast, shape).clip(0, 255).astype(np.uint8)


planes = images().map(lambda pixels: pixels[..., 0].copy())


def compute_gradients(plane):
    plane = plane.astype(int)
    return plane[1:-1, 2:] - plane[1:-1, :-2], plane[2:, 1:-1] - plane[:-2, 1:-1]


def run_counter(counter, maps, stride, arguments, shape):
    """The counts of one pass, which must stay within its range of `counts`."""
    counts = np.zeros(np.prod(shape) + 10, np.int32)
    counter(np.array(maps), stride, np.array([[*arguments, 5]]), counts)
    assert not counts[:5].any() | counts[-5:].any()
    return counts[5:-5].reshape(shape)


def run_quantizer(quantizer, shape, *arguments, output_count=1):
    """The outputs of a kernel that fills its last arguments. They start as 255, which is no valid state."""
    outputs = np.full((output_count, *shape), 255, np.uint8)
    quantizer(*arguments, *outputs)
    return outputs[0] if output_count == 1 else outputs


def convert_colors(pixels):
    stack = np.empty((7, *pixels.shape[:2]), np.uint8)
    states.convert_colors(pixels, palettes.build_palette_table(), stack[:3], stack[3:])
    return stack[:3], stack[3:]


def quantize_cells(plane):
    shape = tuple(side // 4 for side in plane.shape)
    return run_quantizer(states.quantize_structure_tensor, shape, plane, output_count=2)


def test_transitions_counted_by_hand():
    image = np.array([[0, 0, 1], [1, 0, 1]], np.uint8)
    expected = {(0, 1): [[1, 2], [1, 0]], (1, 0): [[1, 1], [0, 1]], (1, -1): [[0, 1], [1, 0]], (0, 3): 0}
    for offset, expected_counts in expected.items():
        assert (count_transitions(image, 2, (offset,)) == expected_counts).all()
    assert count_transitions(image, 2, tuple(expected)).tolist() == [[2, 4], [2, 1]]


@given(images(), st.integers(0, 9), st.integers(-9, 9), st.integers(1, 4))
def test_pair_counts_agree_with_a_loop(pixels, dy, dx, stride):
    first, second = pixels[..., 0] % 5, pixels[..., 1] % 3
    counts = run_counter(count_pairs, (first, second), stride, (0, 1, dy, dx, 5, 3), (5, 3))
    expected = np.zeros((5, 3), int)
    for (y, x), state in np.ndenumerate(first):
        if y % stride == stride // 2 and y + dy < len(first) and 0 <= x + dx < first.shape[1]:
            expected[state, second[y + dy, x + dx]] += 1
    assert (counts == expected).all()


@given(images())
def test_planes_are_those_of_jpeg(pixels):
    matrix = [[0.299, 0.587, 0.114], [0.5, -0.4187, -0.0813], [-0.1687, -0.3313, 0.5]]
    expected = np.moveaxis(pixels @ np.transpose(matrix) + [0, 128, 128], 2, 0)
    actual, _ = convert_colors(pixels)
    assert abs(actual - expected).max() < 1.1
    height, width = (side // 2 for side in pixels.shape[:2])
    squares = actual[:, : 2 * height, : 2 * width].reshape(3, height, 2, width, 2)
    half = run_quantizer(states.downsample_planes, (3, height, width), actual)
    assert (half == np.floor(squares.mean(axis=(2, 4)) + 0.5)).all()


@given(images(max_side=12))
def test_hsv_states_agree_with_colorsys(pixels):
    actual = convert_colors(pixels)[1][0]
    for color, state in zip(pixels.reshape(-1, 3) // 8 * 8 + 4, actual.ravel(), strict=True):
        hue, saturation, value = colorsys.rgb_to_hsv(*color.tolist())
        assert state == int(16 * hue + 1e-9) * 16 + int(4 * saturation + 1e-9) * 4 + value // 64


def test_palettes_stay_within_their_sizes():
    max_states = [(palettes.build_palette_table() >> shift & 255).max() for shift in (0, 8, 16, 24)]
    assert (
        np.array(max_states)
        < [
            palettes.HSV,
            palettes.TONES,
            palettes.TINTS,
            palettes.BASIC,
        ]
    ).all()
    assert set(palettes.COARSE) == set(range(30))
    assert set(palettes.COARSEST) == set(range(15))


@given(planes, st.sampled_from([0, 1, 4, 32]), st.integers(1, 3))
def test_pattern_counts_agree_with_numpy(plane, threshold, stride):
    windows = np.lib.stride_tricks.sliding_window_view(plane.astype(int), (3, 3))[stride // 2 :: stride]
    differences = windows - windows[..., 1:2, 1:2]
    bits = np.array([[1, 2, 4], [128, 0, 8], [64, 32, 16]])
    codes = [((sign * differences > threshold) * bits).sum(axis=(2, 3)).ravel() for sign in (1, -1)]
    expected = [np.bincount(code, minlength=256) for code in codes]
    assert (
        run_counter(counting.count_patterns, (plane,), stride, (0, threshold), (2, 256)) == expected
    ).all()


@given(planes, st.integers(1, 3))
def test_recurrence_counts_agree_with_numpy(plane, stride):
    plane = plane % 4
    height, width = np.subtract(plane.shape, counting.RECURRENCE_DISTANCE)

    def get_shifted(dy, dx):
        return plane[dy : dy + height, dx : dx + width][stride // 2 :: stride].ravel()

    current = get_shifted(0, 0)
    transitions = (current != get_shifted(0, 1)).astype(int) + (current != get_shifted(1, 0))
    recurrences = (current == get_shifted(0, counting.RECURRENCE_DISTANCE)).astype(int) + (
        current == get_shifted(counting.RECURRENCE_DISTANCE, 0)
    )
    expected = [np.bincount(current, weights, 4) for weights in (None, transitions, recurrences)]
    assert (run_counter(counting.count_recurrences, (plane,), stride, (0, 3, 4), (3, 4)) == expected).all()


@given(planes)
def test_gradient_states_agree_with_numpy(plane):
    gx, gy = compute_gradients(plane)
    size = np.maximum(abs(gx), abs(gy)) + np.minimum(abs(gx), abs(gy)) // 2
    magnitude_level = run_quantizer(states.quantize_magnitudes, plane.shape, plane)
    direction = run_quantizer(states.quantize_directions, plane.shape, plane)
    assert (magnitude_level == np.pad(np.digitize(size, [3, 5, 9, 17, 29, 50, 88]), 1, "edge")).all()
    assert (direction == np.pad(direction[1:-1, 1:-1], 1, "edge")).all()
    inner = direction[1:-1, 1:-1].astype(int)
    assert ((inner == 0) == (size < 6)).all()
    assert ((inner > 8) == (size >= 29)).all()
    angle_errors = (np.degrees(np.arctan2(gy, gx)) - 45 * (inner - 1) + 180) % 360 - 180
    assert (abs(angle_errors[inner > 0]) < 22.7).all()


@given(images(), st.sampled_from([(0, 1), (1, 0)]))
def test_color_differences_agree_with_numpy(pixels, offset):
    stack = np.moveaxis(pixels, 2, 0).copy()
    change = np.diff(stack.astype(int), axis=1 + offset[1])
    y, red, blue = (
        np.sign(part) * np.digitize(abs(part), edges)
        for part, edges in zip(change, [(3, 10, 30), (2, 6), (2, 6)], strict=True)
    )
    expected = np.pad(87 + 25 * y + 5 * red + blue, [(0, offset[0]), (0, offset[1])], constant_values=175)
    assert (run_quantizer(states.quantize_differences, expected.shape, stack, *offset) == expected).all()


@given(planes)
def test_energy_of_cells(plane):
    gx, gy = compute_gradients(plane)
    rows, columns = (side // 4 for side in plane.shape)
    squares = np.pad(gx**2 + gy**2, 1)[: 4 * rows, : 4 * columns].reshape(rows, 4, columns, 4)
    expected = np.digitize(np.sqrt(squares.mean(axis=(1, 3))), [3, 6, 11, 19, 32, 52, 85])
    assert (quantize_cells(plane)[0] == expected).all()


@pytest.mark.parametrize(
    ("dy", "dx", "orientation"), [(0, 0, 0), (0, 6, 3), (3, 7, 4), (5, 5, 5), (7, 3, 6), (6, 0, 7)]
)
def test_orientation_of_a_ramp(dy, dx, orientation):
    y, x = np.indices((12, 12))
    slope = (dy * y + dx * x).astype(np.uint8)
    assert quantize_cells(slope)[1, 1, 1] == quantize_cells(slope[:, ::-1].copy())[1, 1, 1] == orientation


def test_histogram_quantization_by_hand():
    counts, bins = np.array([1, 2, 9, 5, 0, 0], np.int32), np.array([0, 0, 1, 4, 2, 3], np.uint16)
    assert counting.quantize_histograms(counts, bins, np.array([0, 2, 4])).tolist() == [
        6,
        9,
        0,
        0,
    ]  # 2.5 ln 11, 2.5 ln 31


@given(st.integers(0, 999), st.integers(1, np.diff(STARTS).max()), st.sampled_from([1, 8, 3000]))
def test_bin_is_the_rounded_logarithm_of_its_relative_count(seed, size, skew):
    counts = (9000 * np.random.default_rng(seed).random(size) ** skew).astype(np.int32)
    counts[0] += 1
    actual = counting.quantize_histograms(counts, np.arange(size, dtype=np.uint16), np.array([0, size]))
    assert abs(actual - 2.5 * np.log(1 + 20 * counts / counts.mean())).max() < 0.5001


def test_zones_by_hand():
    assert compute_zones((3, 6), 3).tolist() == [[0, 0, 1, 1, 0, 0], [2, 2, 3, 3, 2, 2], [4, 4, 5, 5, 4, 4]]
    assert compute_zones((6, 7), 0)[2].tolist() == [0, 1, 2, 2, 2, 1, 0]
    assert compute_zones((4, 5), 4)[0].tolist() == [0, 1, 1, 1, 0]


def test_zones_stay_within_their_counts_at_every_size():
    """The kernels check no bounds, and the middle column of an odd width is easy to get wrong."""
    for side in range(6, 97):
        for bands, count in (0, 3), (1, 1), (3, 6), (4, 8), (5, 15):
            assert set(compute_zones((side, side), bands).ravel()) == set(range(count))


@given(planes)
def test_bin_maps_are_invariant_to_a_horizontal_flip(plane):
    def compute_binned_counts(plane):
        patterns = run_counter(counting.count_patterns, (plane,), 1, (0, 4), (2, 256))
        direction = run_quantizer(states.quantize_directions, plane.shape, plane)
        horizontal, vertical = (count_transitions(direction, 17, (offset,)) for offset in ((0, 2), (2, 0)))
        return [
            np.bincount(bin_map.ravel(), counts.ravel()).tolist()
            for bin_map, counts in [
                (bin_maps.PATTERNS, patterns),
                (bin_maps.UNIFORM_PATTERNS, patterns),
                (bin_maps.DIRECTIONS, np.bincount(direction.ravel(), minlength=17)),
                (bin_maps.DIRECTIONS_X, horizontal),
                (bin_maps.DIRECTIONS_Y, vertical),
            ]
        ]

    assert compute_binned_counts(plane) == compute_binned_counts(plane[:, ::-1].copy())


@given(images(min_side=1, max_side=192))
def test_every_block_has_counts_and_its_states_fit_its_bin_map(pixels):
    """The kernels check no bounds."""
    stacks = compute_state_maps(pixels)
    maps = dict(zip(chain(*MAP_NAMES), chain(*stacks), strict=True))
    for block in BLOCKS:
        inputs, shape = tuple(maps[name] for name in block.map_names), block.bin_map.shape
        assert len({state_map.shape for state_map in inputs}) == 1
        assert np.less([state_map.max() for state_map in inputs], shape[-len(inputs) :]).all()
        for arguments in block.passes:
            counts = run_counter(block.counter, inputs, 1, (*range(len(inputs)), *arguments), shape)
            assert counts.min() >= 0 < counts.sum()
    assert len(compute_histograms(stacks)) == STARTS[len(WEIGHTS)] == STARTS[-1]

"""One icon per mood: a coloured monitor with a white sign on its screen, or a warning triangle.

They are drawn from distance functions, which stay sharp at any size and keep an imaging library out of the agent's
memory. A shape gives the distance from a point to its edge, negative inside, on a grid of 22 by 22.
"""

import math
from collections.abc import Callable
from functools import cache

from idlepool.workstation.control.messages import Mood

Shape = Callable[[float, float], float]
Point = tuple[float, float]

_GRID = 22


def _disc(centre: Point, radius: float) -> Shape:
    return lambda x, y: math.hypot(x - centre[0], y - centre[1]) - radius


def _box(left: float, top: float, right: float, bottom: float, corner: float = 0.5) -> Shape:
    def distance(x: float, y: float) -> float:
        across, down = max(left - x, x - right) + corner, max(top - y, y - bottom) + corner
        return math.hypot(max(across, 0), max(down, 0)) + min(max(across, down), 0) - corner

    return distance


def _line(start: Point, end: Point, radius: float) -> Shape:
    run, rise = end[0] - start[0], end[1] - start[1]

    def distance(x: float, y: float) -> float:
        x, y = x - start[0], y - start[1]
        along = min(1, max(0, (x * run + y * rise) / (run * run + rise * rise)))
        return math.hypot(x - along * run, y - along * rise) - radius

    return distance


def _triangle(a: Point, b: Point, c: Point, rounding: float) -> Shape:
    """Corners go clockwise."""
    sides = ((a, b), (b, c), (c, a))
    outline = _union(*(_line(start, end, 0) for start, end in sides))

    def distance(x: float, y: float) -> float:
        inside = all((q[0] - p[0]) * (y - p[1]) >= (q[1] - p[1]) * (x - p[0]) for p, q in sides)
        return (-outline(x, y) if inside else outline(x, y)) - rounding

    return distance


def _union(*shapes: Shape) -> Shape:
    return lambda x, y: min([shape(x, y) for shape in shapes])


def _without(shape: Shape, cut: Shape) -> Shape:
    return lambda x, y: max(shape(x, y), -cut(x, y))


_MONITOR = _union(_box(0, 1, 22, 17, corner=3), _box(9, 16, 13, 20), _box(5, 19, 17, 21, corner=1))
_DARK_MONITOR = _without(_MONITOR, _box(2, 3, 20, 15, corner=1.2))
_WARNING = _triangle((11, 3), (20, 19), (2, 19), rounding=2)

_PERSON = _union(_disc((11, 6), 2.7), _without(_box(6, 9.8, 16, 19, corner=4), _box(0, 15, 22, 22)))
_MOON = _without(_disc((11, 9), 5.4), _disc((14, 6.6), 4.4))
_PLAY = _triangle((8.2, 4.8), (15.4, 9), (8.2, 13.2), rounding=0.8)
_HOURGLASS = _union(_triangle((7.6, 4), (14.4, 4), (11, 8.8), 0.7), _triangle((11, 9.2), (14.4, 14), (7.6, 14), 0.7))
_BARS = _union(_box(7, 4, 10, 14, corner=0.8), _box(12, 4, 15, 14, corner=0.8))
_EXCLAMATION = _union(_line((11, 7.6), (11, 13), 1.3), _disc((11, 17.2), 1.5))
_CROSS = _union(_line((8.4, 6.4), (13.6, 11.6), 1), _line((13.6, 6.4), (8.4, 11.6), 1))

# Middle tones: each stands out from a white panel, from a black one, and from its white sign.
_DESIGNS: dict[Mood | None, tuple[str, Shape, Shape | None]] = {
    Mood.OWNER_ACTIVE: ("6f8096", _MONITOR, _PERSON),
    Mood.AVAILABLE: ("2f80e4", _MONITOR, _MOON),
    Mood.WORKING: ("229a54", _MONITOR, _PLAY),
    Mood.SUSPENDED: ("c97a06", _MONITOR, _HOURGLASS),
    Mood.PAUSED: ("9468dc", _MONITOR, _BARS),
    Mood.NEEDS_ATTENTION: ("e5443c", _WARNING, _EXCLAMATION),
    None: ("858585", _union(_DARK_MONITOR, _CROSS), None),
}


@cache
def icon_pixels(mood: Mood | None, size: int) -> bytes:
    """Rows of alpha, red, green, blue; the colours are not multiplied by alpha."""
    colour_name, body, sign = _DESIGNS[mood]
    colour, scale = bytes.fromhex(colour_name), size / _GRID

    def cover(shape: Shape, column: int, row: int) -> float:
        return min(1, max(0, 0.5 - scale * shape((column + 0.5) / scale, (row + 0.5) / scale)))

    pixels = bytearray()
    for row in range(size):
        for column in range(size):
            alpha = cover(body, column, row)
            white = cover(sign, column, row) if sign and alpha else 0
            pixels.append(round(255 * alpha))
            pixels.extend(round(part + (255 - part) * white) for part in colour)
    return bytes(pixels)

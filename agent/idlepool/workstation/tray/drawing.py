"""Small pictures from distance functions, which stay sharp at any size and keep an imaging library out of memory.

A shape gives the distance from a point to its edge, negative inside, on a grid of 22 by 22.
"""

import math
import struct
import zlib
from collections.abc import Callable

Shape = Callable[[float, float], float]
Point = tuple[float, float]

_GRID = 22


def disc(centre: Point, radius: float) -> Shape:
    return lambda x, y: math.hypot(x - centre[0], y - centre[1]) - radius


def box(left: float, top: float, right: float, bottom: float, corner: float = 0.5) -> Shape:
    def distance(x: float, y: float) -> float:
        across, down = max(left - x, x - right) + corner, max(top - y, y - bottom) + corner
        return math.hypot(max(across, 0), max(down, 0)) + min(max(across, down), 0) - corner

    return distance


def line(start: Point, end: Point, radius: float) -> Shape:
    run, rise = end[0] - start[0], end[1] - start[1]

    def distance(x: float, y: float) -> float:
        x, y = x - start[0], y - start[1]
        along = min(1, max(0, (x * run + y * rise) / (run * run + rise * rise)))
        return math.hypot(x - along * run, y - along * rise) - radius

    return distance


def triangle(a: Point, b: Point, c: Point, rounding: float) -> Shape:
    """Corners go clockwise."""
    sides = ((a, b), (b, c), (c, a))
    outline = union(*(line(start, end, 0) for start, end in sides))

    def distance(x: float, y: float) -> float:
        inside = all((q[0] - p[0]) * (y - p[1]) >= (q[1] - p[1]) * (x - p[0]) for p, q in sides)
        return (-outline(x, y) if inside else outline(x, y)) - rounding

    return distance


def union(*shapes: Shape) -> Shape:
    return lambda x, y: min([shape(x, y) for shape in shapes])


def without(shape: Shape, cut: Shape) -> Shape:
    return lambda x, y: max(shape(x, y), -cut(x, y))


def draw(colour_name: str, body: Shape, sign: Shape | None, size: int) -> bytes:
    """A white sign on a coloured body, as rows of alpha, red, green, blue. Colours are not multiplied by alpha."""
    colour, scale = bytes.fromhex(colour_name.lstrip("#")), size / _GRID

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


def as_png(argb: bytes, size: int) -> bytes:
    def chunk(kind: bytes, content: bytes) -> bytes:
        return len(content).to_bytes(4) + kind + content + zlib.crc32(kind + content).to_bytes(4)

    width = 4 * size
    rgba = bytearray(argb[1:] + b"\0")
    rgba[3::4] = argb[::4]
    rows = b"".join(b"\0" + rgba[start : start + width] for start in range(0, len(rgba), width))
    header = struct.pack(">IIBBBBB", size, size, 8, 6, 0, 0, 0)
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", zlib.compress(rows)) + chunk(b"IEND", b"")

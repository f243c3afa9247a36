"""One icon per mood: a coloured monitor with a white sign on its screen, or a warning triangle."""

from functools import cache

from idlepool.workstation.control.messages import Mood
from idlepool.workstation.tray.drawing import Shape, as_png, box, disc, draw, line, triangle, union, without

_MONITOR = union(box(0, 1, 22, 17, corner=3), box(9, 16, 13, 20), box(5, 19, 17, 21, corner=1))
_DARK_MONITOR = without(_MONITOR, box(2, 3, 20, 15, corner=1.2))
_WARNING = triangle((11, 3), (20, 19), (2, 19), rounding=2)

_PERSON = union(disc((11, 6), 2.7), without(box(6, 9.8, 16, 19, corner=4), box(0, 15, 22, 22)))
_MOON = without(disc((11, 9), 5.4), disc((14, 6.6), 4.4))
_PLAY = triangle((8.2, 4.8), (15.4, 9), (8.2, 13.2), rounding=0.8)
_HOURGLASS = union(triangle((7.6, 4), (14.4, 4), (11, 8.8), 0.7), triangle((11, 9.2), (14.4, 14), (7.6, 14), 0.7))
_BARS = union(box(7, 4, 10, 14, corner=0.8), box(12, 4, 15, 14, corner=0.8))
_EXCLAMATION = union(line((11, 7.6), (11, 13), 1.3), disc((11, 17.2), 1.5))
_CROSS = union(line((8.4, 6.4), (13.6, 11.6), 1), line((13.6, 6.4), (8.4, 11.6), 1))

# Middle tones: each stands out from a white panel, from a black one, and from its white sign.
_DESIGNS: dict[Mood | None, tuple[str, Shape, Shape | None]] = {
    Mood.OWNER_ACTIVE: ("6f8096", _MONITOR, _PERSON),
    Mood.AVAILABLE: ("2f80e4", _MONITOR, _MOON),
    Mood.WORKING: ("229a54", _MONITOR, _PLAY),
    Mood.SUSPENDED: ("c97a06", _MONITOR, _HOURGLASS),
    Mood.PAUSED: ("9468dc", _MONITOR, _BARS),
    Mood.NEEDS_ATTENTION: ("e5443c", _WARNING, _EXCLAMATION),
    None: ("858585", union(_DARK_MONITOR, _CROSS), None),
}


@cache
def icon_pixels(mood: Mood | None, size: int) -> bytes:
    return draw(*_DESIGNS[mood], size)


def icon_png(mood: Mood | None, size: int) -> bytes:
    return as_png(draw(*_DESIGNS[mood], size), size)

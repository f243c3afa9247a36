"""The software that a job asks for, whichever file or line said it."""

from collections.abc import Callable
from dataclasses import dataclass, field

Warn = Callable[[str], None]


@dataclass(frozen=True)
class Wants:
    """Two that are equal resolve alike, wherever they were written."""

    conda: tuple[str, ...] = ()
    """Match specifications, such as `numpy>=2` or `python=3.12`."""
    channels: tuple[str, ...] = ()
    """Names or addresses, the preferred first. conda-forge follows them."""
    pypi: tuple[str, ...] = ()
    """Lines of a requirements file: PEP 508, each perhaps followed by its `--hash=` options."""
    python: str = ""
    """A PEP 440 specifier for the interpreter, or empty for any."""
    pip_options: tuple[str, ...] = ()
    """Lines of a requirements file that say where to look, such as `--index-url URL` and `--find-links /full/path`."""
    variables: tuple[tuple[str, str], ...] = ()
    """Set in the activated environment."""
    constraints: tuple[str, ...] = ()
    """Lines of a constraints file: they bound the versions of PyPI packages, and install nothing."""
    origin: str = field(default="", compare=False)
    """Where it was written, for messages."""

    def __or__(self, other: "Wants") -> "Wants":
        """Both at once."""
        return Wants(
            conda=_joined(self.conda, other.conda),
            channels=_joined(self.channels, other.channels),
            pypi=_joined(self.pypi, other.pypi),
            python=",".join(filter(None, _joined((self.python,), (other.python,)))),
            pip_options=_joined(self.pip_options, other.pip_options),
            variables=self.variables + other.variables,
            constraints=_joined(self.constraints, other.constraints),
            origin=" and ".join(filter(None, (self.origin, other.origin))),
        )


def _joined(first: tuple[str, ...], second: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(first + second))

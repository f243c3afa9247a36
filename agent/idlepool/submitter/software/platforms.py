"""A kind of machine in the pool, and what conda and uv call it."""

from dataclasses import dataclass

from idlepool.formats.systems import ARM64, LINUX, MACOS, WINDOWS, X86_64

OLDEST_MACOS = (12, 0)
_USUAL_GLIBC = 28
_NAMES = {
    (LINUX, X86_64): ("linux-64", "x86_64"),
    (LINUX, ARM64): ("linux-aarch64", "aarch64"),
    (MACOS, X86_64): ("osx-64", "x86_64"),
    (MACOS, ARM64): ("osx-arm64", "arm64"),
    (WINDOWS, X86_64): ("win-64", "amd64"),
    (WINDOWS, ARM64): ("win-arm64", "arm64"),
}
_GLIBCS_THAT_UV_KNOWS = (17, 28, *range(31, 41))


@dataclass(frozen=True)
class Platform:
    system: str
    """As a machine's OpSys."""
    processor: str
    """As a machine's Arch."""
    glibc: str = ""
    """On Linux, the oldest that must be able to run the software, such as "2.36". If empty, 2.28."""

    @property
    def is_known(self) -> bool:
        return (self.system, self.processor) in _NAMES

    @property
    def conda_subdir(self) -> str:
        return _NAMES[self.system, self.processor][0]

    @property
    def wheel_processor(self) -> str:
        return _NAMES[self.system, self.processor][1]

    @property
    def glibc_minor(self) -> int:
        minor = self.glibc.partition(".")[2].partition(".")[0]
        return int(minor) if minor.isdecimal() else _USUAL_GLIBC

    @property
    def virtual_packages(self) -> dict[str, str]:
        """Only what every such machine has: no GPU, and no later level of the processor."""
        if self.system == LINUX:
            return {"__unix": "0", "__linux": "4.18", "__glibc": f"2.{self.glibc_minor}"}
        if self.system == MACOS:
            return {"__unix": "0", "__osx": ".".join(map(str, OLDEST_MACOS))}
        return {"__win": "10"}

    @property
    def uv_target(self) -> str:
        processor = "x86_64" if self.processor == X86_64 else "aarch64"
        if self.system == LINUX:
            minor = max((known for known in _GLIBCS_THAT_UV_KNOWS if known <= self.glibc_minor), default=17)
            return f"{processor}-manylinux_2_{minor}"
        return f"{processor}-apple-darwin" if self.system == MACOS else f"{processor}-pc-windows-msvc"

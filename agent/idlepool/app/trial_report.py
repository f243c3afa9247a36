"""What a test run showed, in words, and the lines that its submit file should have."""

import os
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from idlepool.formats.endings import SIGNALS, exit_code_in_words
from idlepool.text import printable

_LINES_OF_STDERR = 10
_LONGEST_LINE = 300
_MOST_NAMED = 8
_LEAST_MIB = 128
_SCRATCH_IN_A_NAMESPACE = "/scratch/"
_ABSENT = r"(?:No such file|Directory nonexistent|The system cannot find)"
_SIGNS_OF_A_MISSING_FILE = [
    re.compile(pattern)
    for pattern in (
        r"error while loading shared libraries: ([^:]+):",
        r"No such file or directory: ['\"](.+?)['\"]",
        rf"(?<!\w)['\"\u2018](.+?)['\"\u2019]:? \(?(?:\[Errno 2\] )?{_ABSENT}",
        rf"(?:cannot (?:open|create) |: |^)([^:]+): {_ABSENT}",
        rf"FileNotFoundException: (.+) \({_ABSENT}",
        r"FileNotFoundError: (.+) not found",
        r"([^: ]+): (?:command )?not found",
    )
]
_MISSING_MODULE = re.compile(r"No module named '([\w.]+)'")


@dataclass
class Trial:
    asked_memory_mib: int | None = None
    asked_disk_kib: int | None = None
    """None where the file leaves the amount open."""
    has_run: bool = False
    was_interrupted: bool = False
    exit_code: int | None = None
    success_code: int = 0
    signal: int | None = None
    seconds: float = 0
    cpu_seconds: float = 0
    peak_memory_kib: int = 0
    disk_kib: int = 0
    stderr: str = ""
    scratch: str = ""
    cure: str = ""
    """For a package that it lacks."""
    outputs: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)

    @property
    def passed(self) -> bool:
        return self.exit_code == self.success_code and not self.problems and not any(self._overdrafts())

    def lines(self, is_at_home: Callable[[str], bool]) -> Iterator[str]:
        """`is_at_home` tells whether a name that the job looked for is a file beside the submit file."""
        if self.has_run:
            yield f"Ended:        {self._ending()}"
            yield f"Run time:     {self.seconds:.1f} s ({self.cpu_seconds:.1f} s of processor time)"
            yield f"Peak memory:  {_mib(self.peak_memory_kib):,} MiB"
            yield f"Disk:         {_mib(self.disk_kib):,} MiB"
            yield f"Outputs:      {_some(self.outputs) or 'none'}"
        for problem in (*self.problems, *self._overdrafts()):
            yield f"Problem:      {printable(problem)}"
        for name in missing_files(self.stderr)[:_MOST_NAMED]:
            bare = name.removeprefix(_SCRATCH_IN_A_NAMESPACE).removeprefix(self.scratch + os.sep)
            yield f"Missing:      {printable(_advice(bare, is_at_home))}"
        if self.cure:
            yield self.cure
        if last := self.stderr.splitlines()[-_LINES_OF_STDERR:]:
            yield "The end of its stderr:"
            yield from (f"  {printable(line.expandtabs()[:_LONGEST_LINE])}" for line in last)
        # A job that broke off has not shown what it needs.
        if self.exit_code == self.success_code:
            yield "Suggested, with room to spare:"
            yield f"  request_memory = {_with_room(self.peak_memory_kib)}"
            yield f"  request_disk = {_with_room(self.disk_kib)}"
        verdict = "was interrupted" if self.was_interrupted else "passed" if self.passed else "failed"
        yield f"The test {verdict}. Nothing was queued, and its outputs were thrown away."

    def _ending(self) -> str:
        if self.was_interrupted:
            return "interrupted"
        if self.exit_code is not None:
            return exit_code_in_words(self.exit_code)
        return f"signal {self.signal} ({SIGNALS.get(self.signal or 0, 'unknown')})"

    def _overdrafts(self) -> Iterator[str]:
        if self.asked_memory_mib and _mib(self.peak_memory_kib) > self.asked_memory_mib:
            yield f"request_memory is {self.asked_memory_mib:,} MiB, so the pool would stop this job"
        if self.asked_disk_kib and self.disk_kib > self.asked_disk_kib:
            yield f"request_disk is {_mib(self.asked_disk_kib):,} MiB, so the pool would stop this job"


def missing_files(stderr: str) -> list[str]:
    """Those that common shells, tools and languages say they could not find. A Python module is named as its file."""
    names = []
    for line in (line[:_LONGEST_LINE] for line in stderr.splitlines()):
        if module := _MISSING_MODULE.search(line):
            names.append(module[1].replace(".", "/") + ".py")
        elif found := next(filter(None, (sign.search(line) for sign in _SIGNS_OF_A_MISSING_FILE)), None):
            names.append(re.sub(r"^cannot (open|create) ", "", found[1].strip()))
    return list(dict.fromkeys(names))


def _advice(name: str, is_at_home: Callable[[str], bool]) -> str:
    package = name.removesuffix(".py")
    if not (found := next(filter(is_at_home, (name, package)), None)):
        return f"{name}, which is neither in the sandbox nor in the job's folder here"
    if re.match(r"[/\\]|\.\.|[A-Za-z]:", found):
        return f"{found}. Add it to transfer_input_files, and have the job open it by its bare name"
    return f"{found}. Add {found.removeprefix('./').partition('/')[0]} to transfer_input_files"


def _some(names: list[str]) -> str:
    more = f" and {len(names) - _MOST_NAMED:,} more" if len(names) > _MOST_NAMED else ""
    return printable(", ".join(names[:_MOST_NAMED])) + more


def _mib(kib: int) -> int:
    return -(-kib // 1024)


def _with_room(kib: int) -> str:
    """A quarter more, since a sweep's other jobs will differ, in round figures."""
    mib = max(_mib(kib * 5 // 4), 1)
    step = _LEAST_MIB if mib <= 2048 else 1024
    mib = -(-mib // step) * step
    return f"{mib}MB" if mib % 1024 else f"{mib // 1024}GB"

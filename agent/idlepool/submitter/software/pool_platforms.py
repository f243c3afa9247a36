"""The platforms that a job's software is resolved for, and the requirement that keeps the job to those that worked."""

import re
from collections.abc import Iterable

from idlepool.classad import ClassAd, Expr
from idlepool.classad.analysis import clauses, is_true, quote, reachable_names
from idlepool.formats.systems import ARM64, LINUX, MACOS, THIS_SYSTEM, WINDOWS, X86_64, in_words, this_processor
from idlepool.submitter.software.resolving import Platform

Choices = tuple[Platform, ...]
"""The platforms that would serve one kind of machine, best first. One that resolves is enough."""

_COMMON = ((LINUX, X86_64), (WINDOWS, X86_64), (MACOS, ARM64), (LINUX, ARM64), (MACOS, X86_64), (WINDOWS, ARM64))
_OF_A_PLATFORM = re.compile(r"opsys.*|arch|emulatedarchs|glibcversion")


def choices_for(job: ClassAd, machines: Iterable[ClassAd]) -> list[Choices]:
    """With no machine that suits, the job waits for one like this, or else for the commonest that would suit."""
    tests = _platform_tests(job)
    kinds: dict[tuple[str, str], dict[Platform, None]] = {}
    for machine in machines:
        system, native = str(machine.get("OpSys")), str(machine.get("Arch"))
        glibc = str(machine.get("GlibcVersion", "")) if system == LINUX else ""
        for processor in (native, *{X86_64} & set(str(machine.get("EmulatedArchs")).split(","))):
            as_if = ClassAd.from_json({"Arch": processor, "EmulatedArchs": ""}, machine)
            if all(is_true(test.evaluate(job, as_if)) for test in tests):
                kinds.setdefault((system, native), {})[Platform(system, processor, glibc)] = None
    if kinds:
        # What runs on an old C library runs on a new one, so the oldest is tried first.
        return [tuple(sorted(kinds[kind], key=lambda each: _numbers(each.glibc))) for kind in sorted(kinds)]
    for system, processor in ((THIS_SYSTEM, this_processor()), *_COMMON):
        imagined = ClassAd({"OpSys": system, "Arch": processor, "EmulatedArchs": ""})
        if not any(test.evaluate(job, imagined) is False for test in tests):
            return [(Platform(system, processor),)]
    return []


def one_of_each_kind(machines: Iterable[ClassAd]) -> list[ClassAd]:
    """These give the same choices as all of them."""
    kinds = {
        repr([(name, machine[name]) for name in machine if _OF_A_PLATFORM.fullmatch(name.lower())]): machine
        for machine in machines
    }
    return list(kinds.values())


def names_that_choose(job: ClassAd) -> frozenset[str]:
    """In lower case: those that its choices depend on, such as `want` in `OpSys == MY.Want`."""
    return reachable_names(_platform_tests(job), job)


def requirement_for(platforms: Iterable[Platform]) -> str:
    return " || ".join(f"({' && '.join(_tests_for(platform))})" for platform in platforms)


def name_of(platform: Platform) -> str:
    return f"{in_words(platform.system)} {platform.processor}"


def _platform_tests(job: ClassAd) -> list[Expr]:
    requirements = job.get("Requirements")
    tests = clauses(requirements) if isinstance(requirements, Expr) else []
    return [each for each in tests if _is_about_platform(each, job)]


def _is_about_platform(clause: Expr, job: ClassAd) -> bool:
    """Only what never changes may rule a platform out: a machine that is busy or full now is free later."""
    names = [name for name in reachable_names([clause], job) if name not in job]
    return bool(names) and all(map(_OF_A_PLATFORM.fullmatch, names))


def _numbers(version: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d{1,9}", version)]


def _tests_for(platform: Platform) -> list[str]:
    processor = f"TARGET.Arch == {quote(platform.processor)}"
    if platform.system != LINUX:
        processor = f"({processor} || stringListMember({quote(platform.processor)}, TARGET.EmulatedArchs))"
    glibc = [f"versionGE(TARGET.GlibcVersion, {quote(platform.glibc)})"] if platform.glibc else []
    return [f"TARGET.OpSys == {quote(platform.system)}", processor, *glibc]

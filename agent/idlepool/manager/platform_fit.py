"""Whether a machine's platform suits a job and its software, and what it lacks, in plain words."""

import re
from functools import lru_cache
from typing import NamedTuple

from idlepool.classad import ClassAd, Expr, parse
from idlepool.classad.analysis import clauses, is_true, references
from idlepool.formats.systems import in_words
from idlepool.protocol.software import Image, Software

_GLIBC_TEST = re.compile(r'versionGE\(TARGET\.GlibcVersion, "(\d{1,4}(?:\.\d{1,4}){0,3})"\)', re.IGNORECASE)
_MOST_GLIBC_TESTS = 16
_SHOWN_AS_THEY_ARE = ("OpSys", "Arch", "Interpreters")


class Lack(NamedTuple):
    need: str
    """The job's, as a noun."""
    obstacle: str
    """To follow a machine's name."""


UNMET_REQUIREMENTS = "ruled out by the job's requirements"
PLATFORM_NEED = "the platform of the job's software"
_NO_IMAGES = Lack("the need for a container", "cannot run container images, which takes Linux with the full sandbox")
_NO_ENVIRONMENTS = Lack("the need to build an environment", "cannot build the environment that the job brings")
_ABILITIES = {"hassoftware": _NO_ENVIRONMENTS, "hascontainer": _NO_IMAGES, "hasdocker": _NO_IMAGES}


def edition_for(editions: tuple[Software, ...], machine: ClassAd) -> int | None:
    """The one for the machine's own processor, or else for one that it emulates."""
    system = machine.get("OpSys")
    for processor in (machine.get("Arch"), *str(machine.get("EmulatedArchs", "")).split(",")):
        for number, software in enumerate(editions):
            if software.system == system and software.processor == processor:
                return number
    return None


def lack_for_software(editions: tuple[Software, ...], machine: ClassAd) -> Lack | None:
    """Apart from the job's requirements, which its user can edit."""
    number = edition_for(editions, machine)
    is_image = isinstance(editions[number or 0], Image)
    if is_image and machine.get("HasContainer") is not True:
        return _NO_IMAGES
    if number is None:
        own = _platform(str(machine.get("OpSys")), str(machine.get("Arch")))
        served = " and ".join(dict.fromkeys(_platform(each.system, each.processor) for each in editions))
        return Lack(PLATFORM_NEED, f"runs {own}, and the job's software is only for {served}")
    return None if is_image or machine.get("HasSoftware") is True else _NO_ENVIRONMENTS


def lack_behind(clause: Expr, job: ClassAd, machine: ClassAd, now: float) -> Lack | None:
    """For a clause that the machine fails: the one thing with which it would pass, if that has plain words."""
    for name, value, lack in _remedies(str(clause)):
        if is_true(clause.evaluate(job, ClassAd({name: value}, machine), now=now)):
            if lack:
                return lack
            has = f"glibc {machine[name]}" if machine.get(name) else "no glibc"
            need = f"the need for glibc {value}"
            return Lack(need, f"has {has} as its C library, and the job needs glibc {value} or newer")
    return None


def is_about_platform(clause: Expr) -> bool:
    return any(name.lower() in ("opsys", "arch", "glibcversion") for _, name in references(clause))


def requirements_obstacle(job: ClassAd, machine: ClassAd, now: float) -> str:
    """For requirements that the machine fails. It names the first clause on the platform that is to blame."""
    requirements, obstacle = job["Requirements"], UNMET_REQUIREMENTS
    for clause, attribute in _platform_clauses(str(requirements)) if isinstance(requirements, Expr) else ():
        if is_true(clause.evaluate(job, machine, now=now)):
            continue
        if lack := lack_behind(clause, job, machine, now):
            return lack.obstacle
        if attribute:
            needed = str(clause).replace("TARGET.", "")
            return f"{obstacle} (has {attribute} {machine.get(attribute) or 'none'}, and the job needs {needed})"
    return obstacle


def _platform(system: str, processor: str) -> str:
    return f"{in_words(system)} {processor}"


@lru_cache(maxsize=256)
def _platform_clauses(requirements: str) -> list[tuple[Expr, str]]:
    """Each with the attribute to show, if it reads one of those."""
    found = []
    for clause in clauses(parse(requirements)):
        names = {name.lower() for _, name in references(clause)}
        attribute = next((each for each in _SHOWN_AS_THEY_ARE if each.lower() in names), "")
        if attribute or _remedies(str(clause)):
            found.append((clause, attribute))
    return found


@lru_cache(maxsize=256)
def _remedies(clause: str) -> list[tuple[str, bool | str, Lack | None]]:
    """Values of a machine's attributes that might satisfy the clause. The oldest glibc comes first."""
    names = {name.lower() for _, name in references(parse(clause))}
    versions = sorted(set(_GLIBC_TEST.findall(clause)), key=lambda version: list(map(int, version.split("."))))
    return [
        *((name, True, lack) for name, lack in _ABILITIES.items() if name in names),
        *(("GlibcVersion", version, None) for version in versions[:_MOST_GLIBC_TESTS]),
    ]

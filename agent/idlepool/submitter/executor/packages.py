"""The packages that an Executor's jobs bring, at the versions that the caller has."""

import sys
from collections.abc import Iterable
from functools import cached_property
from importlib import metadata

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from idlepool.submitter.api.exceptions import MissingPackageError

PYTHON = "{}.{}".format(*sys.version_info)


class Packages:
    def __init__(self, written: Iterable[str]) -> None:
        if isinstance(written, str):
            raise TypeError(f"packages must be a list, such as [{written!r}]")
        self._named = list(map(_requirement, written))
        self._installed: dict[str, metadata.Distribution] = {}
        """Those named, and all that they depend on."""
        self._followed: set[tuple[str, str]] = set()
        for each in self._named:
            self._follow(each)

    def files(self) -> dict[str, str]:
        """Dependencies are constraints, not requirements, since another platform may need other ones."""
        chosen = any(each.specifier or each.url for each in self._named)
        lines = [f"python=={PYTHON}.*", f"cloudpickle=={metadata.version('cloudpickle')}", "-c constraints.txt"]
        for each in self._named:
            found = self._installed.get(canonicalize_name(each.name))
            if found and not (each.specifier or each.url):
                if not _is_from_an_index(found):
                    fix = f"Write '{each.name} @ URL', or if it is an editable install leave it out: its source is sent"
                    raise ValueError(f"{each.name} was not installed from an index, so its version says nothing. {fix}")
                each = Requirement(str(each))
                each.specifier &= f"=={Version(found.version).public}"
            lines.append(str(each))
        # A version that the caller does not have may need dependencies that they do not have either.
        kept = {} if chosen and not all(map(self._is_met, self._named)) else self._installed
        pins = [f"{name}=={Version(each.version).public}" for name, each in kept.items() if _is_from_an_index(each)]
        return {"requirements.txt": "\n".join([*lines, ""]), "constraints.txt": "\n".join([*pins, ""])}

    def require(self, module: str, user: str) -> None:
        """`module` is a top-level one in site-packages."""
        if module not in ("cloudpickle", "idlepool") and not self._has(module):
            raise self._missing(module, f"is used by {user}")

    def missed_in_the_job(self, module: str) -> MissingPackageError:
        if self._has(module):
            cause = f"{module} is among packages={list(map(str, self._named))}, but the job's Python does not have it"
            return MissingPackageError(f"{cause}. With bring_python=False, nothing is installed.", name=module)
        missing = self._missing(module, "was imported in the job")
        missing.add_note("If it is your own, and imported by a computed name, name it in modules=[...].")
        return missing

    def _has(self, module: str) -> bool:
        have = {*self._installed, *(canonicalize_name(each.name) for each in self._named)}
        providers = self._providers.get(module) or [module]
        return not have.isdisjoint(map(canonicalize_name, providers))

    def _missing(self, module: str, how: str) -> MissingPackageError:
        package = (self._providers.get(module) or [module])[0]
        subject = module if canonicalize_name(package) == canonicalize_name(module) else f"{module} (of {package})"
        return MissingPackageError(f"{subject} {how} but is not in packages={list(map(str, self._named))}", name=module)

    @cached_property
    def _providers(self) -> dict[str, list[str]]:
        return dict(metadata.packages_distributions())

    def _is_met(self, requirement: Requirement) -> bool:
        found = self._installed.get(canonicalize_name(requirement.name))
        return bool(found and not requirement.url and requirement.specifier.contains(found.version, prereleases=True))

    def _follow(self, requirement: Requirement) -> None:
        name = canonicalize_name(requirement.name)
        try:
            found = self._installed[name] = self._installed.get(name) or metadata.distribution(name)
        except metadata.PackageNotFoundError:
            return
        for extra in ("", *requirement.extras):
            if (name, extra) not in self._followed:
                self._followed.add((name, extra))
                for need in map(Requirement, found.requires or ()):
                    if not need.marker or need.marker.evaluate({"extra": extra}):
                        self._follow(need)


def _requirement(text: str) -> Requirement:
    try:
        requirement = Requirement(text)
    except InvalidRequirement:
        raise ValueError(f"{text!r} is not a package, such as 'numpy' or 'numpy>=2'") from None
    if canonicalize_name(requirement.name) in ("python", "idlepool"):
        raise ValueError(f"leave {requirement.name} out of packages: jobs get your Python, and need no idlepool")
    return requirement


def _is_from_an_index(found: metadata.Distribution) -> bool:
    """conda's packages name the folder that they were built in."""
    return not found.read_text("direct_url.json") or (found.read_text("INSTALLER") or "").strip() == "conda"

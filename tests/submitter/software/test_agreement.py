"""With a solver that takes the newest that it is allowed, from a table of what each platform has."""

from packaging.requirements import Requirement

from idlepool.formats.software import Wants
from idlepool.protocol.files import FileEntry
from idlepool.submitter.software.agreement import agree, remarks
from idlepool.submitter.software.platforms import Platform
from idlepool.submitter.software.versions import versions_in
from rigs.described_software import environment

LINUX, WINDOWS = Platform("LINUX", "X86_64"), Platform("WINDOWS", "X86_64")
FROM_CONDA = ("python", "gdal", "libgeos")


class Solver:
    def __init__(self, **versions):
        """For each package, its versions on Linux and on Windows, oldest first."""
        self.versions, self.rounds = versions, 0

    def resolve(self, asked):
        self.rounds += 1
        return {platform: found for platform, wants in asked.items() if (found := self._solve(platform, wants))}

    def _solve(self, platform, wants):
        bounds = [Requirement(each) for each in (f"python{wants.python}", *wants.conda, *wants.constraints)]
        files = []
        for name, both in self.versions.items():
            own = [each.specifier for each in bounds if each.name == name]
            allowed = [each for each in both[platform == WINDOWS].split() if all(each in bound for bound in own)]
            if not allowed:
                return None
            files.append(f"{name}-{allowed[-1]}-" + ("0.conda" if name in FROM_CONDA else "py3-none-any.whl"))
        return environment(platform.system, parts=tuple(map(FileEntry, files)))

    def agree(self, wants):
        newest = self.resolve({LINUX: wants, WINDOWS: wants})
        self.rounds = 0
        agreed = agree(wants, newest, self.resolve)
        self.said = remarks(wants, newest, agreed)
        return versions_in({platform.system: each for platform, each in agreed.items()})


def test_platforms_that_agree_are_not_asked_again():
    solver = Solver(python=("3.12", "3.12"), torch=("2.1+cpu", "2.1"))
    solver.agree(Wants(pypi=("torch",)))
    assert (solver.rounds, solver.said) == (0, [])


def test_they_meet_at_the_newest_version_that_both_have():
    solver = Solver(python=("3.11 3.12 3.14", "3.11 3.12 3.13"), gdal=("3.8 3.9 3.10", "3.8 3.9"))
    assert solver.agree(Wants(conda=("gdal",))) == "gdal=3.9 python=3.12"
    [remark] = solver.said
    assert remark.splitlines()[1:-1] == ["  gdal 3.9, though Linux X86_64 could have 3.10"]


def test_going_back_by_a_patch_is_not_worth_a_word():
    solver = Solver(numpy=("2.1.0 2.1.1", "2.1.0"))
    assert (solver.agree(Wants(pypi=("numpy",))), solver.said) == ("numpy==2.1.0", [])


def test_wheels_that_others_need_are_agreed_on_and_condas_libraries_are_not():
    solver = Solver(pandas=("2.2", "2.2"), numpy=("2.2", "2.2 2.5"), libgeos=("1 2", "1"))
    agreed = solver.agree(Wants(pypi=("pandas",)))
    assert (agreed, solver.said) == ("numpy==2.2 pandas==2.2; LINUX: libgeos=2; WINDOWS: libgeos=1", [])


def test_a_package_with_no_shared_version_keeps_its_newest_and_does_not_hinder_the_next():
    solver = Solver(apart=("1 3", "2 4"), near=("1.0.0 1.0.1", "1.0.0"))
    assert solver.agree(Wants(pypi=("Apart>=1", "near"))) == "near==1.0.0; LINUX: apart==3; WINDOWS: apart==4"
    [remark] = solver.said
    assert remark.splitlines()[1:-1] == ["  apart: 3 on Linux X86_64, 4 on Windows X86_64"]


def test_the_search_is_bounded():
    never_meet = tuple(" ".join(map(str, range(first, 100, 2))) for first in (1, 2))
    solver = Solver(**dict.fromkeys("abcdefgh", never_meet))
    solver.agree(Wants(pypi=tuple("abcdefgh")))
    assert solver.rounds == 16

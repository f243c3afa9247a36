"""What dead agents leave among the cgroups."""

import os

import pytest

from idlepool.workstation.sandbox import cgroups


def test_a_version_1_group_is_swept_though_its_twin_has_gone(tmp_path, monkeypatch):
    monkeypatch.setattr(cgroups, "_legacy_cpu_group", lambda: tmp_path)
    (tmp_path / f"{cgroups._namespace_prefix()}{os.getpid()}-0-1").mkdir()  # An earlier process with our number.
    (living := tmp_path / f"{cgroups._prefix(os.getpid())}living").mkdir()
    if cgroups.find_parent() is None:
        pytest.skip("needs a cgroup in which it may make others")
    assert list(tmp_path.iterdir()) == [living]

"""Pulling with the real skopeo, from a real registry on loopback."""

import os

import pytest

from idlepool.submitter.images.references import locate
from rigs.images import Built, Registry, digest, file, gzipped, tar

needs_registry = pytest.mark.needs("skopeo", "registry")
PATH = os.environ["PATH"]
BASE, OLD, NEW, ARM = (tar(file(name, name)) for name in ("base", "old", "new", "arm"))


@pytest.fixture
def registry(puller, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", PATH)
    with Registry(tmp_path / "registry") as registry:
        monkeypatch.setenv("HOME", str(registry.home))
        yield registry


@needs_registry
@pytest.mark.parametrize("manifests", ["oci", "v2s2"])
def test_only_the_layers_that_are_new_and_needed_are_pulled(puller, registry, manifests):
    def push(top):
        images = Built([BASE, top], {"Cmd": ["go"]}), Built([ARM], platform="linux/arm64")
        return registry.push("lab/tools:1", *images, options=["--format", manifests])

    [image] = puller.images(name := push(OLD))
    assert (puller.layers(image), image.command) == ([gzipped(BASE), gzipped(OLD)], ("go",))
    puller.work.clear()
    assert (puller.images(f"docker://{name}"), puller.work) == ([image], [])

    [image] = puller.images(f"oci://{push(NEW)}")
    assert puller.layers(image) == [gzipped(BASE), gzipped(NEW)]
    assert [registry.fetches_of(gzipped(layer)) for layer in (BASE, OLD, NEW, ARM)] == [1, 1, 1, 0]
    assert puller.layers(puller.images(name, ["X86_64", "aarch64"])[1]) == [gzipped(ARM)]
    [of_the_index] = set(puller.digests.values())
    assert puller.images(f"{name}@{of_the_index}") == [image]


@needs_registry
def test_an_image_named_by_digest_needs_the_registry_only_once(puller, registry, tmp_path):
    options = ["--digestfile", tmp_path / "digest", "--dest-compress-format", "zstd"]
    name = registry.push("tools:1", Built([BASE], pack=bytes), options=options)
    first = puller.images(pinned := f"{name}@{(tmp_path / 'digest').read_text()}")
    registry.process.kill()
    registry.process.wait()
    assert puller.images(pinned) == first
    assert puller.digests == {"X86_64": pinned.partition("@")[2]}
    assert "connection refused" in puller.refusal(name)


@needs_registry
def test_what_goes_wrong_in_a_pull_is_told(puller, registry, monkeypatch, tmp_path):
    name = registry.push("tools", Built([BASE]))
    assert puller.refusal(f"{name}:2").endswith("Check the name and the tag.")
    assert "Windows images" in puller.refusal(registry.push("windows", Built([OLD], platform="windows/amd64")))
    assert registry.fetches_of(gzipped(OLD)) == 0

    [stored] = (registry.folder / "store").rglob(f"blobs/sha256/*/{digest(gzipped(BASE))[7:]}/data")
    stored.write_bytes(stored.read_bytes()[:-1] + b"!")
    assert "Digest did not match" in puller.refusal(name)

    (registry.home / ".config" / "containers" / "registries.conf").write_text("")
    assert "`insecure = true`" in puller.refusal(name)


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("python:3.12", ("python", ":3.12")),
        ("ubuntu", ("ubuntu", ":latest")),
        ("docker://localhost:5000/lab/r-base", ("localhost:5000/lab/r-base", ":latest")),
        (f"lab/tools:1@sha256:{'0' * 64}", ("lab/tools", f"@sha256:{'0' * 64}")),
    ],
)
def test_names_are_read_as_docker_reads_them(tmp_path, written, meant):
    assert locate(written, tmp_path) == meant

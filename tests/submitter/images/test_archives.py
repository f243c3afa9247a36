"""Images that the submitter has on disk, and what is refused."""

import json
import lzma
import random
import shutil
import subprocess
import tarfile

import pytest
import zstandard

from rigs.images import Built, archive_of, digest, entry, file, gzipped, layout_files, link, tar, write_layout

SKOPEO = shutil.which("skopeo")
LAYERS = [tar(file("lower", random.Random(0).randbytes(30_000))), tar(file("upper", "two"))]
START = {"Env": ["PATH=/opt/bin", "SUM=a=b", "nameless"], "Entrypoint": ["run"], "Cmd": ["--help"]}
IMAGE = Built(LAYERS, START)


def old_docker_save(image, stored=None):
    """A layer that comes again is a link to its first copy."""
    names = [f"{number:064x}/layer.tar" for number in range(len(image.layers))]
    configuration = f"{digest(image.configuration)[7:]}.json"
    layers = [
        file(name, layer)
        if name == (first := names[(stored or image.layers).index(layer)])
        else link(name, f"../{first}")
        for name, layer in zip(names, stored or image.layers, strict=True)
    ]
    manifest = json.dumps([{"Config": configuration, "RepoTags": None, "Layers": names}])
    return tar(*layers, file(configuration, image.configuration), file("manifest.json", manifest))


def new_docker_save(image):
    files = layout_files(Built(image.layers, image.config, pack=bytes))
    return archive_of(files | {"manifest.json": b"[]", "repositories": b"{}"})


@pytest.mark.parametrize("pack", [bytes, gzipped, zstandard.compress])
@pytest.mark.parametrize("save", [old_docker_save, new_docker_save])
def test_an_archive_gives_its_layers_and_how_it_starts(puller, save, pack):
    [image] = puller.images(puller.write(pack(save(IMAGE))))
    assert puller.layers(image) == LAYERS
    assert (image.system, image.processor, image.entrypoint, image.command) == (
        "LINUX",
        "X86_64",
        ("run",),
        ("--help",),
    )
    assert image.variables == (("PATH", "/opt/bin"), ("SUM", "a=b"))


@pytest.mark.needs("skopeo")
@pytest.mark.parametrize("kind", ["oci-archive", "docker-archive"])
def test_archives_that_a_real_tool_writes_are_read(puller, tmp_path, kind):
    layout = write_layout(tmp_path / "layout", layout_files(IMAGE))
    subprocess.run([SKOPEO, "copy", "-q", f"oci:{layout}", f"{kind}:{tmp_path}/image.tar"], check=True)
    [image] = puller.images(f"{kind}:image.tar")
    assert puller.layers(image) == (LAYERS if kind == "docker-archive" else list(map(gzipped, LAYERS)))
    assert image.entrypoint == ("run",)


def test_a_layer_may_come_twice_or_be_empty(puller):
    layers = [*LAYERS, LAYERS[0], tar(), b""]
    assert puller.layers(*puller.images(puller.write(old_docker_save(Built(layers))))) == layers


def test_the_disk_that_an_image_takes_is_that_of_its_files_unpacked(puller):
    [image] = puller.images(puller.write(archive_of(layout_files(Built([tar(file("zeros", bytes(20 << 20)))])))))
    assert image.parts[0].size < 1 << 20
    assert 20 << 10 < image.disk_kib < 30 << 10


@pytest.mark.parametrize("is_folder", [False, True])
def test_a_second_submit_reads_nothing_anew_until_the_image_changes(puller, tmp_path, is_folder):
    def write(files):
        return write_layout(tmp_path / "layout", files) if is_folder else puller.write(archive_of(files))

    first = puller.images(name := write(layout_files(IMAGE)))
    assert puller.work
    puller.work.clear()
    assert (puller.images(name), puller.work) == (first, [])

    puller.sources[first[0].parts[0].sha256].unlink()
    assert puller.layers(*puller.images(name)) == list(map(gzipped, LAYERS))
    assert puller.images(write(layout_files(Built(LAYERS[:1]))))[0].parts == first[0].parts[:1]


def test_an_index_gives_the_plainest_image_for_each_processor_of_the_pool(puller):
    platforms = "linux/amd64/v3", "windows/amd64", "linux/amd64", "linux/arm64/v8", "linux/s390x", "unknown/unknown"
    name = puller.write(archive_of(layout_files(*(Built(LAYERS, {"Cmd": [each]}, each) for each in platforms))))
    images = puller.images(name, ["aarch64", "X86_64", "ppc64le"])
    assert {image.processor: image.command for image in images} == {
        "X86_64": ("linux/amd64",),
        "aarch64": ("linux/arm64/v8",),
    }


def tampered(content, instead):
    files = layout_files(IMAGE)
    del files[name := f"blobs/sha256/{digest(content)[7:]}"]
    return files | ({name: instead} if instead else {})


def with_layers(**fields):
    return archive_of(layout_files(Built(LAYERS, layer_fields=fields)))


def claiming(kind, size):
    return archive_of(layout_files(Built([entry("vast", kind, size=size)[0].tobuf(tarfile.GNU_FORMAT)])))


REFUSED = {
    "does not match its digest": archive_of(tampered(gzipped(LAYERS[1]), gzipped(LAYERS[0]))),
    "layer 1 does not match its digest": old_docker_save(IMAGE, stored=LAYERS[::-1]),
    "is missing": archive_of(tampered(gzipped(LAYERS[1]), None)),
    "not a whole tar archive": gzipped(old_docker_save(IMAGE))[:20_000],
    "ends before its list": old_docker_save(IMAGE)[: 512 + len(LAYERS[0])],
    "layer 1 is no tar archive": archive_of(layout_files(Built([b"words" * 200]))),
    "its description cannot be read": archive_of({"index.json": b'{"manifests": [{"digest": "sha256:../../x"}]}'}),
    "more than one image": archive_of(layout_files(IMAGE, Built(LAYERS), apart=True)),
    "Windows images are not supported": archive_of(layout_files(Built(LAYERS, platform="windows/amd64"))),
    "is for linux/arm64, and the pool's Linux machines are X86_64": old_docker_save(Built([], {}, "linux/arm64")),
    "foreign layers": with_layers(mediaType="application/vnd.docker.image.rootfs.foreign.diff.tar.gzip"),
    "encrypted layers": with_layers(mediaType="application/vnd.oci.image.layer.v1.tar+gzip+encrypted"),
    "`docker export`": tar(file("etc/passwd"), file(".dockerenv")),
    "(SIF) are not supported": b"#!/usr/bin/env run-singularity\n\0SIF_MAGIC\0",
    "xz is not supported": lzma.compress(b"image", preset=0),
    "at most 200 GiB": claiming(tarfile.REGTYPE, 1 << 40),
    "a header of impossible size": claiming(tarfile.XHDTYPE, 1 << 32),
}


@pytest.mark.parametrize("cause", REFUSED)
def test_an_archive_that_cannot_be_used_is_refused_with_the_cause(puller, cause):
    refusal = puller.refusal(puller.write(REFUSED[cause]))
    assert refusal.startswith("image.tar: ") and cause in refusal


def test_a_layouts_digests_are_checked(puller, tmp_path):
    layout = write_layout(tmp_path / "layout", tampered(IMAGE.configuration, Built(LAYERS).configuration))
    assert "does not match its digest" in puller.refusal(layout)


@pytest.mark.parametrize(
    ("reference", "cause"),
    [
        ("tools.sif", "(SIF) are not supported"),
        ("osdf:///store/tools.sif", "(SIF) are not supported"),
        ("library://lab/tools", "library:// holds Singularity images"),
        ("oras://127.0.0.1/tools", "oras:// holds Singularity images"),
        ("shub://lab/tools", "shub:// holds Singularity images"),
        ("https://127.0.0.1/tools.tar", "cannot be fetched by https://"),
        (".", "a Singularity sandbox"),
        ("imgae.tar", "no such file"),
        ("/cvmfs/lab/tools:latest", "no such file"),
        ("docker://127.0.0.1/Tools", "not the name of an image"),
        ("--help", "not the name of an image"),
        ("127.0.0.1:1/tools:1.0", "needs skopeo"),
    ],
)
def test_a_reference_that_cannot_be_used_is_refused_by_name(puller, reference, cause):
    assert cause in puller.refusal(reference)

"""Container images, built here, in each form that they are kept in; and a real registry on loopback."""

import gzip
import hashlib
import io
import json
import re
import shutil
import subprocess
import tarfile
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from rigs.waiting import wait_until

_OCI = "application/vnd.oci.image"
_APPLETS = "sh cat ls echo env sleep id stat touch readlink grep kill cut wc find true mkdir"


def entry(name, kind=tarfile.REGTYPE, content=b"", **details):
    made = tarfile.TarInfo(name)
    made.type, made.size, made.mode = kind, len(content), 0o644 if kind == tarfile.REGTYPE else 0o755
    for detail, value in details.items():
        setattr(made, detail, value)
    return made, content


def file(name, content=b"", **details):
    return entry(name, content=content.encode() if isinstance(content, str) else content, **details)


def folder(name, **details):
    return entry(name, tarfile.DIRTYPE, **details)


def link(name, target):
    return entry(name, tarfile.SYMTYPE, linkname=target)


def hard_link(name, target):
    return entry(name, tarfile.LNKTYPE, linkname=target)


def tar(*entries):
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w") as archive:
        for details, content in entries:
            archive.addfile(details, io.BytesIO(content))
    return packed.getvalue()


def busybox():
    return Path(shutil.which("busybox")).read_bytes()


@cache
def shell_layer():
    return tar(file("bin/busybox", busybox(), mode=0o755), *(link(f"bin/{n}", "busybox") for n in _APPLETS.split()))


def digest(content):
    return f"sha256:{hashlib.sha256(content).hexdigest()}"


def gzipped(content):
    return gzip.compress(content, 1, mtime=0)


@dataclass
class Built:
    layers: list[bytes]
    config: dict = field(default_factory=dict)
    platform: str = "linux/amd64"
    pack: object = gzipped
    layer_fields: dict = field(default_factory=dict)

    @property
    def platform_fields(self):
        return dict(zip(("os", "architecture", "variant"), self.platform.split("/"), strict=False))

    @property
    def configuration(self):
        contents = {"type": "layers", "diff_ids": list(map(digest, self.layers))}
        return json.dumps({**self.platform_fields, "config": self.config, "rootfs": contents}).encode()


def layout_files(*images, apart=False):
    """Several images are one for each platform, unless they are `apart`."""
    files = {"oci-layout": b'{"imageLayoutVersion": "1.0.0"}'}

    def blob(kind, content, **more):
        files[f"blobs/{digest(content).replace(':', '/')}"] = content
        return {"mediaType": f"{_OCI}.{kind}", "digest": digest(content), "size": len(content), **more}

    def document(kind, fields, **more):
        return blob(kind, json.dumps({"schemaVersion": 2, "mediaType": f"{_OCI}.{kind}", **fields}).encode(), **more)

    def manifest(image):
        layers = [blob("layer.v1.tar+gzip", image.pack(each), **image.layer_fields) for each in image.layers]
        fields = {"config": blob("config.v1+json", image.configuration), "layers": layers}
        return document("manifest.v1+json", fields, platform=image.platform_fields)

    top = list(map(manifest, images))
    if len(top) > 1 and not apart:
        top = [document("index.v1+json", {"manifests": top})]
    return files | {"index.json": json.dumps({"schemaVersion": 2, "manifests": top}).encode()}


def write_layout(path, files):
    for name, content in files.items():
        (path / name).parent.mkdir(parents=True, exist_ok=True)
        (path / name).write_bytes(content)
    return path


def archive_of(files):
    return tar(*(file(name, content) for name, content in files.items()))


class Registry:
    """Also writes a home folder whose registries.conf lets skopeo use this registry, and shuts out the default one."""

    def __init__(self, folder):
        self.folder, self.home = folder, folder / "home"
        self._pushes = 0

    def __enter__(self):
        settings = self.home / ".config" / "containers" / "registries.conf"
        settings.parent.mkdir(parents=True)
        storage = {"filesystem": {"rootdirectory": str(self.folder / "store")}}
        configuration = self.folder / "registry.yml"
        configuration.write_text(json.dumps({"version": "0.1", "storage": storage, "http": {"addr": "127.0.0.1:0"}}))
        with (self.folder / "log").open("wb") as log:
            self.process = subprocess.Popen(["docker-registry", "serve", configuration], stdout=log, stderr=log)
        try:
            self.host = wait_until(lambda: re.search(r"listening on ([\d.:]+)", self.log()), self.log)[1]
        except BaseException:
            self.__exit__()
            raise
        allowed, shut = f'location = "{self.host}"\ninsecure = true', 'location = "docker.io"\nblocked = true'
        settings.write_text(f"[[registry]]\n{allowed}\n[[registry]]\n{shut}\n")
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()

    def log(self):
        return (self.folder / "log").read_text()

    def fetches_of(self, content):
        return self.log().count(f'/blobs/{digest(content)} HTTP/1.1" 200 {len(content)} ')

    def push(self, name, *images, options=()):
        self._pushes += 1
        layout = write_layout(self.folder / f"push-{self._pushes}", layout_files(*images))
        command = ["skopeo", "copy", "--all", "--dest-tls-verify=false", *options, f"oci:{layout}"]
        subprocess.run([*command, f"docker://{self.host}/{name}"], check=True, stdout=subprocess.DEVNULL)
        return f"{self.host}/{name}"

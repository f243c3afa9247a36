import pytest

from idlepool.errors import UserError
from idlepool.home import Home
from idlepool.submitter.images import image_of
from idlepool.submitter.inputs import unshown


class Puller:
    def __init__(self, folder):
        self.folder, self.home = folder, Home.at(folder / "home")
        self.work = []
        """The label of each bar that was shown."""

    def images(self, reference, processors=("X86_64",)):
        images, self.sources, self.digests = image_of(str(reference), self.folder, self.home, self._bar, processors)
        return images

    def layers(self, image):
        return [self.sources[part.sha256].read_bytes() for part in image.parts]

    def refusal(self, reference, *processors):
        with pytest.raises(UserError) as refusal:
            self.images(reference, *processors)
        return str(refusal.value)

    def write(self, content, name="image.tar"):
        (self.folder / name).write_bytes(content)
        return name

    def _bar(self, label, total, unit):
        self.work.append(label)
        return unshown(label, total, unit)


@pytest.fixture
def puller(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))  # With no skopeo, no slip can reach a registry.
    return Puller(tmp_path)

"""A job's archives, with its scripts run by a real shell as HTCondor would run them."""

import io
import os
import subprocess
import sys
import tarfile
import time

import pytest

from idlepool.formats.programs import INTERPRETER_BY_SUFFIX
from idlepool.manager.overflow import parcels
from idlepool.manager.overflow.errands import PIECES, Expected, Fetch, Shipment, Unfit, Unstarted
from idlepool.protocol.files import FileEntry
from idlepool.protocol.inputs import Inputs
from idlepool.protocol.output_routes import OutputRoutes
from idlepool.protocol.resources import Resources

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="forwarded jobs run on Linux")

ODD = "-a 'b' \"c\" $(touch made) `id` \\n\nqueue 9 *=é"
ALL_NEW = Expected(True, "kept", OutputRoutes(None, {}))


class Trip:
    def __init__(self, folder):
        self.store, self.there, self.files = folder, folder / "there", {}
        self.there.mkdir()

    def stored(self, name, text):
        (path := self.store / str(len(self.files))).write_text(text)
        self.files[(entry := FileEntry.of(path, name)).sha256] = str(path)
        return entry

    def run(self, script, *, name="job", files=(), arguments=(), environment=(), expected=ALL_NEW, with_files=True):
        inputs = Inputs(self.stored(name, script), files=tuple(self.stored(*each) for each in dict(files).items()))
        shipment = Shipment(Resources(), "", f"./{name}", list(arguments), dict(environment), inputs, expected)
        parcels.pack(shipment, self.files, self.there, time.time())
        self.code = subprocess.run(["/bin/sh", parcels.START], cwd=self.there, env={}).returncode
        subprocess.run(["/bin/sh", parcels.PACK], cwd=self.there, env={}, check=True)
        return parcels.unpack(Fetch(1, expected, inputs, with_files), self.there)

    def text(self, entry):
        return None if entry.is_folder else (self.there / PIECES / entry.sha256).read_text()

    def texts(self, result):
        return {entry.name: self.text(entry) for entry in result.outputs.files}


@pytest.fixture
def trip(tmp_path):
    return Trip(tmp_path)


def test_a_users_text_stays_text(trip):
    script = '#!/bin/sh\nprintf "%s|" "$@" "$NOTE"; cat -- "in$1" >"out$1"; exit 3'
    expected = Expected(True, "dropped", OutputRoutes([f"out{ODD}"], {}))
    result = trip.run(
        script, name=ODD, files={f"in{ODD}": "x"}, arguments=[ODD, ""], environment={"NOTE": ODD}, expected=expected
    )
    assert (trip.code, trip.text(result.outputs.stdout), result.outputs.stderr) == (3, f"{ODD}||{ODD}|", None)
    assert trip.texts(result) == {f"out{ODD}": "x"} and not list(trip.there.rglob("made"))


def test_what_is_new_or_changed_comes_back(trip):
    inputs = {name: name for name in ("same", "data/same", "edited", "moved", "replaced", ODD)}
    script = "#!/bin/sh\necho >>edited; mv moved replaced; mkdir empty; echo 1 >a; ln a b; chmod 0 a; ln -s a c; :>.d"
    result = trip.run(script, files=inputs)
    assert trip.texts(result) == {"edited": "edited\n", "replaced": "moved", "empty": None, "a": "1\n", "b": "1\n"}
    assert "c (a link)" in result.left_behind and ".d (hidden)" in result.left_behind


def test_only_what_is_named_travels_and_a_missing_one_holds_the_job(trip):
    expected = Expected(True, "merged", OutputRoutes(["kept/", "absent"], {}))
    result = trip.run("#!/bin/sh\nmkdir kept; :>scratch; echo a; echo b >&2", expected=expected)
    assert isinstance(result, Unfit) and "names absent" in result.reason
    assert trip.text(result.outputs.stdout) == "a\nb\n"
    assert b"work/scratch\0" not in (trip.there / parcels.OUTPUTS).read_bytes()


def test_a_signal_is_the_jobs_own_and_its_files_may_be_unwanted(trip):
    result = trip.run("#!/bin/sh\n:>made; kill -TERM $$", with_files=False)
    assert trip.code == -15 and not result.outputs.files


def test_a_script_needs_its_interpreter_there(trip, monkeypatch):
    monkeypatch.setitem(INTERPRETER_BY_SUFFIX, ".jl", "no-such-julia")
    assert trip.run("1", name="a.jl") == Unstarted("the machine has no no-such-julia")


@pytest.mark.parametrize(
    ("line", "path", "lacked"),
    [
        ("/home/alice/conda/bin/python", {}, "/home/alice/conda/bin/python"),
        (" /usr/bin/env -S no-such-node --fast", {}, "no-such-node"),
        ("/usr/bin/env sh", {"PATH": "/no such folder"}, "sh"),
        ("/usr/bin/env sh", {}, None),
        ("/usr/bin/env -S A=1 sh", {}, None),
    ],
)
def test_a_machine_that_lacks_what_the_first_line_names_gives_the_job_back(trip, line, path, lacked):
    result = trip.run(f"#!{line}\necho ran", environment=path)
    assert (
        result == Unstarted(f"the machine has no {lacked}") if lacked else trip.text(result.outputs.stdout) == "ran\n"
    )


@pytest.mark.parametrize("remaps", [{}, {".cache/model": "model"}])
def test_a_cache_in_the_jobs_home_travels_only_if_it_is_asked_for(trip, remaps):
    script = "#!/bin/sh\nmkdir ~/.cache real; echo 1 >~/.cache/model; echo 2 >real/.a; ln -s real .link"
    result = trip.run(script, expected=Expected(False, "dropped", OutputRoutes(None, remaps)))
    assert trip.texts(result) == {"real/.a": "2\n"} | dict.fromkeys(remaps, "1\n")
    assert ".cache (hidden)" in result.left_behind and ".link (hidden)" in result.left_behind
    assert (b".cache/model" in (trip.there / parcels.OUTPUTS).read_bytes()) == bool(remaps)


def test_a_damaged_input_is_not_sent(trip):
    entry = trip.stored("data", "whole")
    os.truncate(trip.files[entry.sha256], 1)
    with pytest.raises(parcels.DamagedInput, match="copy of data"):
        shipment = Shipment(Resources(), "", "true", [], {}, Inputs(files=(entry,)), ALL_NEW)
        parcels.pack(shipment, trip.files, trip.there, time.time())


def returned(trip, *members, mode="w", cut=None):
    with tarfile.open(trip.there / parcels.OUTPUTS, mode) as archive:
        for name, kind, target in members:
            member = tarfile.TarInfo(name)
            member.type, member.linkname, member.size = kind, target, 2000 * (kind == tarfile.REGTYPE)
            archive.addfile(member, io.BytesIO(b"x" * 2000))
    if cut:
        os.truncate(trip.there / parcels.OUTPUTS, cut)
    return parcels.unpack(Fetch(1, ALL_NEW, Inputs(), True), trip.there)


@pytest.mark.parametrize("name", ["/work/a", "work/../../a", "../a", "work//a"])
def test_a_name_that_leads_outside_is_refused(trip, name):
    assert "no job can have left" in returned(trip, (name, tarfile.REGTYPE, "")).reason


def test_no_link_that_comes_back_is_followed(trip):
    (secret := trip.store / "secret").write_text("the manager's")
    links = [(name, kind, str(secret)) for name in ("stdout", "work/a") for kind in (tarfile.SYMTYPE, tarfile.LNKTYPE)]
    result = returned(trip, *links, ("work/device", tarfile.CHRTYPE, ""), ("beside", tarfile.REGTYPE, ""))
    assert not list(result.outputs.stored()) and not result.outputs.files


@pytest.mark.parametrize("flaw", [{"mode": "w:gz"}, {"cut": 1000}, {"cut": 100}])
def test_an_archive_that_is_compressed_or_cut_short_holds_the_job(trip, flaw):
    assert "not the job's outputs" in returned(trip, ("work/a", tarfile.REGTYPE, ""), **flaw).reason

"""The owner's pause, kept so that it lasts across a restart."""

from pathlib import Path

import msgspec

from idlepool.durable import private_folder, sync_folder, write_file
from idlepool.home import Home


class Pause(msgspec.Struct, frozen=True):
    until: float | None
    """Wall time, since it outlasts a restart. None: until resumed."""

    @classmethod
    def lasting(cls, seconds: float | None, now: float) -> "Pause":
        return cls(None if seconds is None else now + seconds)


def _path(home: Home) -> Path:
    return home.agent_folder / "pause.json"


def load_pause(home: Home) -> Pause | None:
    try:
        return msgspec.json.decode(_path(home).read_bytes(), type=Pause)
    except FileNotFoundError:
        return None
    except msgspec.DecodeError:
        return Pause(None)  # When in doubt, the machine is its owner's.


def save_pause(home: Home, pause: Pause | None) -> None:
    private_folder(home.state)
    private_folder(home.agent_folder)
    if pause:
        write_file(_path(home), msgspec.json.encode(pause))
    else:
        _path(home).unlink(missing_ok=True)
        sync_folder(home.agent_folder)

"""Opening the window, one at a time. Only the window's own process imports tkinter."""

import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from idlepool.durable import private_folder, write_file
from idlepool.errors import UserError
from idlepool.home import Home
from idlepool.locks import try_lock
from idlepool.relaunch import own_command, start_apart

_GET_TKINTER = (
    "Install python3-tk (Debian, Ubuntu), python3-tkinter (Fedora), tk (Arch) or python-tk (Homebrew). "
    "Meanwhile `idlepool here`, `pause` and `policy edit` do the same in a terminal."
)


def is_first_run(home: Home) -> bool:
    return not (_folder(home) / "welcomed").exists()


def open_window(page: str = "") -> None:
    """In a process of its own. Blocks until that ends."""
    command = own_command("window", *filter(None, [page]))
    window = start_apart(command, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
    complaint = window.communicate()[1].decode(errors="replace")
    if window.returncode > 0:
        raise UserError(complaint.strip().rpartition("\n")[2].removeprefix("idlepool: "))


def show_window(home: Home, page: str) -> None:
    """Until it is closed. If it is open already, it comes to the front instead."""
    private_folder(home.state)
    folder = private_folder(_folder(home))
    summons = folder / "summons"

    def summoned() -> str | None:
        with suppress(FileNotFoundError):
            wanted = summons.read_text()
            summons.unlink()
            return wanted
        return None

    if (held := try_lock(folder / "lock")) is None:
        write_file(summons, page.encode())
        return
    with held:
        try:
            from idlepool.workstation.window.frame import Window
        except ImportError as missing:
            if "tk" not in f"{missing.name} {missing}".lower():
                raise
            raise UserError("the window needs Python's tkinter", fix=_GET_TKINTER) from None
        window = Window(page, first_run=is_first_run(home), summoned=summoned)
        (folder / "welcomed").touch()
        window.run()


def join_application_menu() -> None:
    """A home in a folder of its own choosing leaves the account's menu alone."""
    if sys.platform == "linux" and not Home.current().apart:
        import platformdirs

        from idlepool.workstation.window.desktop_entry import install_desktop_entry

        install_desktop_entry(platformdirs.user_data_path(), own_command("window"))


def _folder(home: Home) -> Path:
    return home.state / "window"

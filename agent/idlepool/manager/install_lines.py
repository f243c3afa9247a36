"""What the bearer of an invite types, in the folder that holds this release's installer."""

from idlepool.protocol.administration import InstallLine
from idlepool.protocol.api import Role

_LONGEST_FOR_SETUP = 800
_MAC_SETTINGS = "/Library/Application Support/idlepool-setup"


def install_lines(invite: str, role: Role, version: str) -> list[InstallLine]:
    """The installers enrol only machines, so a person gets the one line that joins."""
    if role is not Role.MACHINE:
        return [InstallLine("Any system", "With idlepool installed, as yourself", f"idlepool join {invite}")]
    name, given = f"idlepool-{version}", f"IDLEPOOL_INVITE={invite}"

    def setup(scope: str, programs: str) -> str:
        start = f"start /wait {name}-setup.exe /S {scope}"
        if len(invite) <= _LONGEST_FOR_SETUP:
            return f"{start} /INVITE={invite}"
        return f'{start} && "{programs}\\idlepool\\idlepool.exe" join {invite}'

    return [
        InstallLine(
            "Linux",
            "For everyone, on Debian or Ubuntu",
            f"sudo {given} apt install -y ./idlepool_{version}_$(dpkg --print-architecture).deb",
        ),
        InstallLine(
            "Linux", "For you, with no root", f"tar -xf {name}-linux-$(uname -m).tar.gz && {given} {name}/install"
        ),
        InstallLine(
            "macOS",
            "For everyone",
            f"echo {given} | sudo sh -c 'umask 077; cat > \"{_MAC_SETTINGS}\"'"
            f" && sudo installer -pkg {name}-macos-$(uname -m).pkg -target /",
        ),
        InstallLine(
            "Windows", "For everyone, in an administrator's Command Prompt", setup("/ALLUSERS", "%ProgramFiles%")
        ),
        InstallLine("Windows", "For you, in a Command Prompt", setup("/CURRENTUSER", "%LOCALAPPDATA%\\Programs")),
        InstallLine("Any system", "For you, after pip or pipx", f"idlepool install --invite {invite}"),
    ]

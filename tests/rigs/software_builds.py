"""Following an `Environment`'s steps with nothing of a workstation's, to test the steps themselves."""

import shutil
import subprocess

from idlepool.protocol.software import PARTS, PREFIX

_SYSTEM = [word for top in ("/usr", "/bin", "/lib", "/lib64", "/etc") for word in ("--ro-bind-try", top, top)]


def lay_out(environment, sources, folder):
    for part in environment.parts:
        (folder / part.name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(sources[part.sha256], folder / part.name)
        (folder / part.name).chmod(0o755 if part.executable else 0o644)


def follow(environment, run, prefix, parts):
    """`run(command, variables)` gives a command's output. This gives the variables that the activation adds."""

    def filled(text):
        return text.replace(PREFIX, prefix).replace(PARTS, parts)

    given = {name: filled(value) for name, value in environment.variables}
    for command in (*environment.steps, environment.activation):
        printed = run([filled(word) for word in command], given)
    pairs = (each.partition("=")[::2] for each in printed.split("\0") if each)
    return {name: value for name, value in pairs if given.get(name) != value}


def kib_in(*folders):
    sizes = subprocess.run(["du", "-skc", *folders], capture_output=True, text=True, check=True).stdout
    return int(sizes.split()[-2])


class BuiltUnderBubblewrap:
    """At /software, with no network and no home. Afterwards the parts are gone and the prefix is read-only."""

    def __init__(self, environment, sources, folder):
        self.prefix, parts = folder / "prefix", folder / "parts"
        self.prefix.mkdir(parents=True)
        lay_out(environment, sources, parts)
        mounts = ["--bind", self.prefix, "/software", "--bind", parts, "/parts", "--chdir", "/parts"]
        self.variables = follow(environment, lambda *how: _confined(mounts, *how), "/software", "/parts")
        self.used_kib = kib_in(self.prefix, parts)
        shutil.rmtree(parts)

    def run(self, *command):
        return _confined(["--ro-bind", self.prefix, "/software"], command, self.variables)


def _confined(mounts, command, variables):
    ended = subprocess.run(
        [
            *(shutil.which("bwrap"), "--unshare-all", "--die-with-parent", *_SYSTEM, *mounts),
            *("--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp", "--remount-ro", "/", *command),
        ],
        env={"PATH": "/usr/bin:/bin"} | variables,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    assert ended.returncode == 0, f"{command}\n{ended.stdout}{ended.stderr}"
    return ended.stdout

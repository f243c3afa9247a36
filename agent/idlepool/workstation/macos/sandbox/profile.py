"""The Seatbelt profile. Paths reach it as parameters, so no name can change its meaning. The last match wins."""

from collections.abc import Sequence
from pathlib import PurePath

from idlepool.workstation.sandbox.interface import SoftwareFolder

CLOSED_SERVICES = {
    "com.apple.windowserver.active": "reach the screen",
    "com.apple.pasteboard.1": "reach the clipboard",
    "com.apple.coreservices.launchservicesd": "open applications",
    "com.apple.SecurityServer": "reach the keychain",
}

_BASE = r"""(version 1)
(deny default)
; The default does not cover these.
(deny process-info* nvram* iokit-get-properties)

(allow process-fork process-exec file-map-executable)
(allow signal (target self) (target same-sandbox))
(allow process-info* (target self) (target same-sandbox))

(allow file-read*
  (literal "/") (literal "/etc") (literal "/tmp") (literal "/var")
  (subpath "/bin") (subpath "/sbin") (subpath "/usr")
  (subpath "/System/Library") (subpath "/System/Cryptexes") (subpath "/System/Volumes/Preboot/Cryptexes")
  (subpath "/Library/Apple") (subpath "/Library/Frameworks") (subpath "/Library/Developer/CommandLineTools")
  (subpath "/Library/Java") (subpath "/Library/Perl") (regex #"^/Applications/Xcode[^/]*\.app(/|$)")
  (subpath "/opt/homebrew") (subpath "/opt/local")
  (subpath "/private/var/select") (literal "/private/var/db/xcode_select_link")
  (subpath "/private/var/db/dyld") (subpath "/private/var/db/timezone") (subpath "/private/etc/ssl")
  (literal "/private/etc/localtime") (literal "/private/etc/protocols") (literal "/private/etc/services")
  (literal "/dev/random") (literal "/dev/urandom"))
; Where Xcode is installed, /usr/bin/python3 and cc start only if they can see that its licence was accepted.
(allow file-read* (literal "/Library/Preferences/com.apple.dt.Xcode.plist"))
; Package managers keep their servers' databases and passwords here.
(deny file-read* (regex #"^/(usr/local|opt/homebrew|opt/local)/(var|etc)/"))
(allow file-read* (regex #"^/(usr/local|opt/homebrew)/etc/(ca-certificates|openssl[^/]*)/(cert\.pem|openssl\.cnf)$"))
(allow file-read-metadata
  (literal "/Applications") (literal "/Library") (literal "/Library/Developer") (literal "/System")
  (literal "/System/Volumes") (literal "/System/Volumes/Data") (literal "/System/Volumes/Preboot")
  (literal "/opt") (literal "/dev") (literal "/private") (literal "/private/etc") (literal "/private/var")
  (literal "/private/var/db") (literal "/Library/Preferences"))
(allow file-read* file-write-data
  (literal "/dev/null") (literal "/dev/zero") (subpath "/dev/fd")
  (literal "/dev/stdin") (literal "/dev/stdout") (literal "/dev/stderr"))

; Not kern.proc, which lists the owner's programs.
(allow sysctl-read
  (sysctl-name-prefix "hw.") (sysctl-name-prefix "machdep.cpu.") (sysctl-name-prefix "kern.os")
  (sysctl-name "kern.argmax") (sysctl-name "kern.boottime") (sysctl-name "kern.hostname")
  (sysctl-name "kern.maxfilesperproc") (sysctl-name "kern.ngroups") (sysctl-name "kern.secure_kernel")
  (sysctl-name "kern.usrstack64") (sysctl-name "kern.version") (sysctl-name "vm.loadavg")
  (sysctl-name "sysctl.proc_cputype") (sysctl-name "sysctl.proc_translated")
  (sysctl-name "kern.maxproc") (sysctl-name "kern.hv_vmm_present") (sysctl-name "kern.iossupportversion"))
; Java's question about the processor carries an argument, so it counts as a write.
(allow sysctl-write (sysctl-name "kern.grade_cputype"))
(allow system-socket (socket-domain AF_UNIX))
; For getpwuid.
(allow mach-lookup (global-name "com.apple.system.opendirectoryd.libinfo"))
; For Python's multiprocessing, joblib and OpenMP. A process pool first asks how many semaphores there may be.
(allow sysctl-read (sysctl-name "kern.sysv.semmns"))
(allow ipc-posix-sem (ipc-posix-name-prefix "/mp-") (ipc-posix-name-prefix "/loky-"))
(allow ipc-posix-shm (ipc-posix-name-prefix "/psm_") (ipc-posix-name-prefix "/__KMP_REGISTERED_LIB_"))
"""

_NETWORK = """(allow network-outbound (remote ip "*:*") (literal "/private/var/run/mDNSResponder"))
(allow network-bind network-inbound (local ip "*:*"))
(allow file-read* (literal "/private/etc/hosts") (literal "/private/etc/resolv.conf")
  (literal "/private/var/run/resolv.conf"))
(allow file-read-metadata (literal "/private/var/run") (literal "/private/var/run/mDNSResponder"))
(allow mach-lookup (global-name "com.apple.dnssd.service") (global-name "com.apple.trustd")
  (global-name "com.apple.trustd.agent") (global-name "com.apple.SystemConfiguration.DNSConfiguration"))
"""
SCREEN_PORTS = (3031, 3283, 5900, *range(6000, 6010))  # Remote Apple Events, Remote Desktop, Screen Sharing, XQuartz.


def sandbox_arguments(
    *,
    own: Sequence[PurePath],
    streams: Sequence[PurePath] = (),
    readable: Sequence[PurePath] = (),
    writable: Sequence[PurePath] = (),
    network: bool = False,
    software: SoftwareFolder | None = None,
) -> list[str]:
    """For `sandbox-exec`. Seatbelt compares real paths, so none of these may pass through a link."""
    parameters: list[str] = []
    if software and software.is_writable:
        writable = [*writable, software.path]
    elif software:  # Whatever can be read can also be run and mapped.
        readable = [*readable, software.path]

    def parameter(path: PurePath) -> str:
        parameters.extend(("-D", f"PATH_{(number := len(parameters) // 2)}={path}"))
        return f'(param "PATH_{number}")'

    above = {parent for path in (*own, *streams, *readable, *writable) for parent in path.parents}
    rules = [f"(allow file-read-metadata (literal {parameter(path)}))" for path in sorted(above)]
    rules += [f"(allow file-read* (subpath {parameter(path)}))" for path in readable]
    rules += [f"(allow file-read* file-write-data (literal {parameter(path)}))" for path in streams]
    for path in (*own, *writable):
        name = parameter(path)
        rules.append(f"(allow file-read* file-write* (subpath {name}))")
        # Or it could leave a link in the folder's place, for the agent to follow.
        rules.append(f"(deny file-write-unlink (literal {name}))")
        if path in own:
            rules.append(f"(allow network-bind network-inbound network-outbound (subpath {name}))")
    # An access list could keep the agent from removing a file.
    rules.append("(deny file-write-acl file-write-setugid)")
    if network:
        rules += [_NETWORK, *(f'(deny network-outbound (remote ip "localhost:{port}"))' for port in SCREEN_PORTS)]
    return [*parameters, "-p", _BASE + "\n".join(rules)]

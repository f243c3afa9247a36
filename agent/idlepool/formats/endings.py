"""Signals and exit codes, told alike on every system."""

SIGNALS = {
    1: "SIGHUP", 2: "SIGINT", 3: "SIGQUIT", 4: "SIGILL", 5: "SIGTRAP", 6: "SIGABRT", 7: "SIGBUS", 8: "SIGFPE",
    9: "SIGKILL", 10: "SIGUSR1", 11: "SIGSEGV", 12: "SIGUSR2", 13: "SIGPIPE", 14: "SIGALRM", 15: "SIGTERM",
    17: "SIGCHLD", 18: "SIGCONT", 19: "SIGSTOP", 20: "SIGTSTP", 21: "SIGTTIN", 22: "SIGTTOU", 24: "SIGXCPU",
    25: "SIGXFSZ", 26: "SIGVTALRM", 27: "SIGPROF", 28: "SIGWINCH", 31: "SIGSYS",
}  # fmt: skip
"""The pool numbers signals as Linux does. macOS numbers several otherwise, and Windows has few."""
SIGNAL_NUMBERS = {name: number for number, name in SIGNALS.items()}

_WINDOWS_STATUSES = {
    0x40010004: "ended by the system",
    0x80000003: "breakpoint",
    0xC0000005: "access violation",
    0xC0000017: "out of memory",
    0xC000001D: "illegal instruction",
    0xC0000022: "access denied",
    0xC000007B: "a program or DLL is damaged, or built for another processor",
    0xC000008E: "floating-point division by zero",
    0xC0000094: "integer division by zero",
    0xC00000FD: "stack overflow",
    0xC0000135: "a DLL was not found",
    0xC0000139: "a DLL lacks a function that the program needs",
    0xC000013A: "ended by Ctrl+C or a closing console",
    0xC0000142: "a DLL failed to start",
    0xC000026B: "a DLL failed to start because Windows was logging off",
    0xC0000374: "heap corruption",
    0xC0000409: "aborted, or overran a buffer on the stack",
    0xE06D7363: "uncaught C++ exception",
}
_BITS = 0xFFFFFFFF


def signed(exit_code: int) -> int:
    """Windows gives 32 bits with no sign. Its own tools and the log's readers take them as signed."""
    return ((exit_code + 2**31) & _BITS) - 2**31


def windows_status(exit_code: int) -> str:
    """Such as "0xC0000005: access violation". Empty for a code that reads well as it is."""
    bits = exit_code & _BITS
    if bits in _WINDOWS_STATUSES:
        return f"0x{bits:08X}: {_WINDOWS_STATUSES[bits]}"
    return f"0x{bits:08X}" if abs(signed(exit_code)) > 0xFFFF else ""


def exit_code_in_words(exit_code: int) -> str:
    status = windows_status(exit_code)
    return f"exit code {exit_code} ({status})" if status else f"exit code {exit_code}"

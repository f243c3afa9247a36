"""Finds the CPU features that compiled code uses. A makefile may give `-march` to compile, and not to link."""

import re
import shutil
import subprocess
from collections.abc import Iterator, Sequence
from pathlib import Path

from idlepool.errors import UserError

_EVEX = "evex"
"""Put before an instruction in AVX-512's encoding, which its name need not show."""

# What compilers emit unasked, by the names in /proc/cpuinfo.
_SIGNS = {
    "pni": r"(h(add|sub)p|addsubp|mov(d|s[hl])dup|lddqu|fisttp)",
    "ssse3": r"(pshufb|palignr|pabs|ph(add|sub)|psign|pmaddubsw|pmulhrsw)",
    "sse4_1": r"(p?blend|round[ps]|pmov[sz]x|pmul(ld|dq)|pm(in|ax)(s[bd]|u[wd])|p(ins|ext)r[bdq]|ptest"
    r"|(insert|extract)ps|dpp|packusdw|pcmpeqq)",
    "sse4_2": r"(pcmpgtq|pcmp[ei]str|crc32)",
    "popcnt": r"popcnt",
    "abm": r"lzcnt",
    "movbe": r"movbe",
    "bmi1": r"(andn |bextr|bls(i|r|msk))",
    "bmi2": r"(bzhi|mulx|pdep|pext |rorx|s(ar|hl|hr)x)",
    "avx": r"v(?!er[rw])",
    "f16c": r"vcvt(ph2ps|ps2ph)",
    "fma": r"vfn?m(add|sub)\w*\d{3}",
    "avx2": r"(vp(?!ermil|erm2f|test)\w+ .*ymm|vp?gather|vpbroadcast|v\w+i128|vps(ll|r[la])v|vpblendd|vpmaskmov"
    r"|vbroadcasts. +%xmm)",
    **dict.fromkeys(("avx512f", "avx512cd", "avx512bw", "avx512dq", "avx512vl"), _EVEX),
    "avx512vbmi": rf"{_EVEX} (vperm([it]2)?b|vpmultishiftqb)",
    "avx512_vbmi2": rf"{_EVEX} (vpsh[lr]d|vp(compress|expand)[bw])",
    "avx512_vnni": rf"{_EVEX} vpdp",
    "avx512_vpopcntdq": rf"{_EVEX} vpopcnt[dq]",
    "avx512_bitalg": rf"{_EVEX} vpopcnt[bw]",
}


def features_in_objects(link_arguments: Sequence[str]) -> list[str]:
    """Of the object files that a link names, and of the libraries that it names by path or finds through `-L`."""
    if not (files := [str(path.absolute()) for path in _own_objects(link_arguments) if path.is_file()]):
        return []
    if not shutil.which("objdump"):
        raise UserError("objdump is not installed, and object files cannot be checked", fix="Install binutils.")
    command = ["objdump", "--disassemble", "--insn-width=15", *files]
    # A file that it cannot read is for the linker to complain of.
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True, errors="replace"
    ) as run:
        used = "\n".join({_instruction(line) for line in run.stdout or ()})
    return [feature for feature, sign in _SIGNS.items() if re.search(f"^{sign}", used, re.MULTILINE)]


def _own_objects(arguments: Sequence[str]) -> Iterator[Path]:
    words: list[str] = []
    for word in arguments:
        words.append(words.pop() + word if words and words[-1] in ("-o", "-L", "-l") else word)
    folders = [Path(word[2:]) for word in words if word.startswith("-L")]
    for word in words:
        if word.startswith("-l"):
            name = word[3:] if word.startswith("-l:") else f"lib{word[2:]}.a"
            yield from [folder / name for folder in folders if (folder / name).is_file()][:1]
        elif word.endswith((".o", ".a")) and not word.startswith("-"):
            yield Path(word)


def _instruction(line: str) -> str:
    """A line of code is its address, its bytes and its text, parted by tabs."""
    code, _, text = line.partition("\t")[2].partition("\t")
    text = text.partition("#")[0].partition("<")[0].strip()
    return f"{_EVEX} {text}" if code.startswith("62 ") and text.startswith("v") else text

"""The fuzzer's targets, on a fixed few hundred mutations of their seeds."""

import random
import re

import pytest

from fuzzing import seeds, targets

TOKEN = re.compile(rb"\w+|.", re.DOTALL)
AWKWARD = [b"", b"\0", b"\xff", b"\xed\xa0\x80", b"\\ud800", b"\\u0000", b"\\n...\\n", b"\r\n", b"-1", b"1e308"]
AWKWARD += [b"9" * 5000, b"[" * 2000, b'{"x":' * 2000, b"(" * 2000, b"null", *map(str.encode, "\xb2\u0663\u2028'\"")]


def mutated(seed, chance):
    tokens = TOKEN.findall(seed)
    for _ in range(chance.randint(1, 2)):
        at = chance.randrange(len(tokens) + 1)
        tokens[at : at + chance.randint(0, 1)] = [chance.choice(chance.choice([AWKWARD, tokens]))]
    return b"".join(tokens)


@pytest.mark.parametrize("target", targets.PURE)
def test_a_damaged_input_is_read_or_refused(target):
    chance, known = random.Random(1), seeds.seeds_of(target.__name__)
    for _ in range(400):
        target(mutated(chance.choice(known), chance))


@pytest.mark.parametrize("name", targets.TARGETS)
def test_each_target_has_seeds_and_passes_them(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    seeds.furnish(tmp_path)
    known = seeds.seeds_of(name)
    assert known
    for seed in known:
        targets.TARGETS[name](seed)

"""Jobs whose every output byte is known beforehand: plain ones, ones that checkpoint, and a DAG."""

import hashlib
import re
from collections import Counter

_JOBS_IN_A_CLUSTER = 100
_SHARED_BYTES = 100_000
_LARGE_BYTES = 3 << 20
_LAYER = 4
_SAVES, _LINES_A_SAVE = 3, 5
_STREAMS = "output = $(name).out\nerror = $(name).err\nlog = job.log\ntransfer_output_files = $(name).result\n"
_PLAIN = 'sleep "$2"; echo "out $1"; echo "err $1" >&2; cat "$1.in" shared > "$1.result"'
_SAVING = f"""n=$(cat state 2>/dev/null || echo 0)
for _ in $(seq {_LINES_A_SAVE}); do n=$((n + 1)); echo $n; echo $n >&2; cat "$1.in" >> "$1.result"; done
sleep "$2"; echo $n > state
[ $n = {_SAVES * _LINES_A_SAVE} ] || exit 85"""
_NODE = 'name=$1; shift; echo "out $name"; echo "err $name" >&2; { echo "$name"; cat "$@"; } | sha256sum > $name.result'
_SUBMITTED, _TERMINATED, _ABORTED, _HELD = 0, 5, 9, 12


class Workload:
    """Writes the inputs. A twentieth of the jobs checkpoint, and as many are nodes of the DAG."""

    def __init__(self, researcher, jobs, random):
        self._researcher, self._random, self.jobs = researcher, random, jobs
        self.expected = {}
        self.saving, self.nodes = max(jobs // 20, 2), max(jobs // 20, 2 * _LAYER)
        self._shared = self._input("shared", _SHARED_BYTES)
        plain, self.commands = jobs - self.saving - self.nodes, [self._dag()]
        self.commands.append(self._cluster("saving", _SAVING, range(self.saving), self._expect_saving))
        for first in range(0, plain, _JOBS_IN_A_CLUSTER):
            numbers = range(first, min(first + _JOBS_IN_A_CLUSTER, plain))
            self.commands.append(self._cluster("plain", _PLAIN, numbers, self._expect_plain))
        self._before = set(researcher.folder.iterdir())

    def check(self):
        """Returns how often each event was logged."""
        folder = self._researcher.folder
        arrived = {path.name for path in set(folder.iterdir()) - self._before} - {"job.log"}
        assert not (odd := arrived ^ self.expected.keys()), f"missing, or left over: {sorted(odd)}"
        spoilt = [name for name, digest in self.expected.items() if _digest((folder / name).read_bytes()) != digest]
        assert not spoilt, f"not what the job wrote: {spoilt}"
        stories = {}
        *events, rest = self._researcher.read("job.log").split("\n...\n")
        assert not rest, f"the log ends in half an event: {rest}"
        for event in events:
            ((code, job),) = re.findall(r"(\d{3}) \((\d+\.\d+)\.000\) \d{4}-", event)
            stories.setdefault(job, []).append(int(code))
        assert len(stories) == self.jobs, f"{len(stories)} jobs were queued, not {self.jobs}"
        for job, story in stories.items():
            marks = [code for code in story if code in (_SUBMITTED, _TERMINATED, _ABORTED, _HELD)]
            assert marks == [story[0], story[-1]] == [_SUBMITTED, _TERMINATED], f"job {job} logged {story}"
        return Counter(code for story in stories.values() for code in story)

    def _input(self, name, size):
        (self._researcher.folder / name).write_bytes(content := self._random.randbytes(size))
        return content

    def _expect(self, name, out, err, result):
        self.expected |= {
            f"{name}.{end}": _digest(each) for end, each in (("out", out), ("err", err), ("result", result))
        }

    def _expect_plain(self, name):
        size = _LARGE_BYTES if self._random.random() < 0.02 else self._random.randrange(20_000)
        result = self._input(f"{name}.in", size) + self._shared
        self._expect(name, f"out {name}\n".encode(), f"err {name}\n".encode(), result)

    def _expect_saving(self, name):
        lines = _SAVES * _LINES_A_SAVE
        counted = "".join(f"{n + 1}\n" for n in range(lines)).encode()
        self._expect(name, counted, counted, self._input(f"{name}.in", 1000) * lines)

    def _cluster(self, kind, script, numbers, expect):
        rows = ""
        for number in numbers:
            expect(name := f"{kind}{number}")
            rows += f"{name} {self._random.uniform(0, 0.8 if kind == 'saving' else 0.1):.2f}\n"
        saves = "checkpoint_exit_code = 85\n" * (kind == "saving")
        self._researcher.write(f"{kind}.sh", f"#!/bin/sh\n{script}\n")
        self._researcher.write(
            file := f"{kind}{numbers[0]}.sub",
            f"executable = {kind}.sh\narguments = $(name) $(seconds)\ntransfer_input_files = $(name).in, shared\n"
            f"{_STREAMS}{saves}queue name, seconds from (\n{rows})\n",
        )
        return "submit", file

    def _dag(self):
        """Each node hashes the results of two in the layer above, so none can be right unless all before it were."""
        results, lines = {"shared": self._shared}, []
        for number in range(self.nodes):
            name, layer = f"node{number}", number // _LAYER
            above = range((layer - 1) * _LAYER, layer * _LAYER)
            parents = [f"node{each}" for each in self._random.sample(above, 2)] if layer else []
            inputs = [f"{parent}.result" for parent in parents] or ["shared"]
            read = f"{name}\n".encode() + b"".join(map(results.get, inputs))
            results[f"{name}.result"] = result = f"{_digest(read)}  -\n".encode()
            self._expect(name, f"out {name}\n".encode(), f"err {name}\n".encode(), result)
            lines.append(f"JOB {name} node.sub")
            lines.append(f'VARS {name} name="{name}" words="{" ".join(inputs)}" files="{",".join(inputs)}"')
            lines += [f"PARENT {parent} CHILD {name}" for parent in parents]
        self._researcher.write("node.sh", f"#!/bin/sh\n{_NODE}\n")
        self._researcher.write(
            "node.sub",
            "executable = node.sh\narguments = $(name) $(words)\ntransfer_input_files = $(files)\npriority = 1\n"
            f"{_STREAMS}queue\n",
        )
        self._researcher.write("nodes.dag", "\n".join(lines) + "\n")
        return "dag", "submit", "nodes.dag"


def _digest(content):
    return hashlib.sha256(content).hexdigest()

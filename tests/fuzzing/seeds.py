"""Where mutation starts: the project's own examples, policies and kept messages, and a little of each other syntax."""

import json
import shutil
from pathlib import Path

from idlepool.protocol.invite import Invite
from rigs import images

ROOT = Path(__file__).parents[2]
_DIGEST = "sha256:" + "0" * 64
_WRITTEN = {
    "classad": [
        'a > 0 && regexp("^t(e|x)+", b, "i") ? strcat(b, "\\t\\101", c[1]) : ifThenElse(MY.a =?= error, -1.5e3, a<<2)',
        "[x = {1, [y = parent.x]}; 'odd name' = size(x) ?: TARGET.z].x[1]",
        'formatTime(absTime("2001-02-03T04:05:06+01:00"), "%Y %j") + relTime("1+02:03:04") + interval(67)',
        'eval(unparse(a)) + stringListSum("1,2") + quantize(a, c) + pow(2, int("0x1f")) + versioncmp("1.2", b)',
        'regexps("(e)", b, "\\\\1") + substr(join(",", split("a b")), -1) + splitTime(time()).Year + real("INF")',
    ],
    "classad_json": ['{"A": 1, "b": [true, null, 1.5e3, {"c": "x\\u00e9"}], "R": "/Expr(a > 1 && b)/"}'],
    "words": ["\"-m 'two words' 'it''s' \"\"q\"\"\"", "A=1;B=x y", "\"A=1 B='x y'\"", 'a \\"b\\"'],
    "amounts": ["1h 30m", "1.5GB", "2 * 3600", "40Mbit/s", "Mon-Fri 18:00-08:00, weekends", "every day 9pm to 7am"],
    "names": ["12.0", "1.2.3.4", "1-2", "[::1]:9620", "192.0.2.0/24", "::ffff:192.0.2.0/120", "2001:db8::/32"],
    "url": ["https://u:p@files.example:8443/a%20b?x=1#y", "../c", "//[::1]/d"],
    "remaps": ["a = b; out/ = results/; c\\;d = https://files.example/x/\nout/e"],
    "image_reference": ["docker://registry.example:5000/a/b-c:1.0", f"debian@{_DIGEST}", "oci-archive:prog"],
    "policy": [
        "use POLICY : Desktop\nif defined X\nA = $INT(X,%d)\nelif version > 8\nA = $Fn(B)\nendif\n"
        "START @=end\n$(START) && $CHOICE(0,true,false)\n@end\ninclude ifexist : other\nSTARTD_ATTRS = A\n"
    ],
    "submit_file": [
        f"executable = prog\n{rest}\n"
        for rest in (
            'arguments = "$(a) \'$Fnx(b)\' $$(Cpus)"\nenvironment = "A=$ENV(HOME)"\nqueue a,b from [:2] (\n1 x\n)',
            'transfer_input_files = north.txt\ntransfer_output_remaps = "a=b"\n+A = {1}\nqueue f matching files *.txt',
            "periodic_hold = $INT(Step) > 1\nmax_retries = 3\nrank = Memory\nqueue from table (\nx,y\n1,2\n)",
            "if $(a?)\nhold = true\nelse\nkill_sig = INT\nendif\nconcurrency_limits = a:2\nqueue a in (x y)",
        )
    ],
    "dag_file": [
        "JOB A a DIR d NOOP\nJOB B {\nexecutable = prog\n}\nSUBDAG EXTERNAL C c\nFINAL F f\nSPLICE S primes.dag\n"
        'PARENT A CHILD B S\nVARS B APPEND x="$(JOB) \\"q\\"" +y="1"\nSCRIPT DEFER 4 9 POST A prog $RETURN\n'
        "RETRY ALL_NODES 2 UNLESS-EXIT 3\nABORT-DAG-ON A 1 RETURN 2\nPRIORITY A -1\nCATEGORY A c\nMAXJOBS c 2\n"
        "PRE_SKIP A 1\nENV SET a=1;b=2\nSET_JOB_ATTR z = 1\n"
    ],
    "rescue_file": ["# Rescue DAG file\nDONE A\nRETRY B 2 UNLESS-EXIT 3\nDONE gone\n"],
    "environment_yml": [
        "name: &a x\nprefix: *a\nchannels: [defaults, ./here, ~/c]\nvariables: {A: '1'}\n"
        'dependencies:\n- zlib=1.3=h1\n- "numpy=2.1=\\x70y"\n- pip:\n  - scipy>=1\n  - -f .\n'
    ],
    "requirements_txt": [
        f"-i https://index.example/simple\n--pre\npython>=3.11\nnumpy[a]~=2.1 ; os_name=='nt' \\\n --hash={_DIGEST}\n",
        "-e .\n./prog[x] # note\nb @ file:prog\nfile:prog\n-f ~/\n-c given.txt\n",
    ],
    "inline_metadata": [
        '# /// script\n# requires-python = ">=3.11"\n# dependencies = [\n#   "a>=1", "./prog", "\\u0062",\n# ]\n'
        "# [tool.uv]\n# n = 1\n# ///\n"
    ],
    "job_script": [
        '#!/bin/sh\n# properties = {"rule": "a", "input": ["/d/i"], "threads": 2, "resources": {"mem_mb": 9}}\n'
        "cd '/w x' && /env/bin/python -m snakemake --snakefile /w/S --runtime-source-cache-path '/c' && exit 0\n"
    ],
    "packages": ["numpy=2.1, scipy >= 1 'a[b,c]' python=3.12 ./prog", "Rcpp conda-forge::r-x"],
}
_FILES = {
    "policy": "policy/*.conf",
    "submit_file": "examples/*/*.sub",
    "dag_file": "examples/*/*.dag",
    "environment_yml": "examples/*/*.yml",
    "inline_metadata": "examples/numpy-sweep/*.py",
}
_KEPT = {"message": "channel.", "request": "api.", "user_log": "userlog."}


def seeds_of(target):
    seeds = [text.encode() for text in _WRITTEN.get(target, ())]
    if target in _FILES:
        seeds += [path.read_bytes() for path in sorted(ROOT.glob(_FILES[target]))]
    if target in _KEPT:
        kept = json.loads((ROOT / "tests/fixtures/0.1.0/messages.json").read_bytes())["structures"]
        seeds += [json.dumps(each["most"]).encode() for name, each in kept.items() if name.startswith(_KEPT[target])]
    if target == "names":
        seeds.append(str(Invite(("manager.example:9620",), bytes(32), "secret")).encode())
    if target == "image_document":
        part = {"digest": _DIGEST, "mediaType": "a.tar+gzip", "size": 1, "platform": {"os": "linux"}}
        configuration = {"config": {"Env": ["A=1"], "Cmd": None}, "rootfs": {"diff_ids": [_DIGEST]}}
        for document in ({"config": part, "layers": [part]}, configuration, [{"Config": "c", "Layers": ["l"]}]):
            seeds.append(json.dumps(document).encode())
    if target == "image_layer":
        layer = images.tar(images.file("\xe9" * 60, b"text"), images.folder("d"), images.link("l", "d")).rstrip(b"\0")
        seeds += [layer + bytes(1024), images.gzipped(layer + bytes(1024))]
    if target == "returned_archive":
        made = images.file("work/\xe9", b"text"), images.folder("work/d"), images.link("work/l", "d")
        seeds.append(images.tar(images.file("stdout", b"text"), *made))
    return seeds


def furnish(folder):
    """With the files that the seeds name."""
    for path in ROOT.glob("examples/*/*.*"):
        if path.is_file():
            shutil.copy(path, folder)
    (folder / "prog").write_bytes(b"#!/bin/sh\n")

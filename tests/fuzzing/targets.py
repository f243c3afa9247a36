"""For each parser, what must hold of any bytes at all. A target raises only when that does not hold.

Those in `OF_FILES` work in the current folder and follow any name that the input gives, so only `fuzzing.run`, which
leaves nothing else within reach, may give them arbitrary input.
"""

import io
import itertools
import json
import re
from contextlib import suppress
from datetime import datetime
from pathlib import Path

import msgspec

from idlepool.classad import ClassAd, ClassAdSyntaxError, parse
from idlepool.errors import UserError
from idlepool.formats import arguments, dag, layers, policy_amounts, userlog
from idlepool.formats.dag.dot import dot_lines
from idlepool.formats.policy_hours import hours_expression
from idlepool.formats.snakemake import read_job_script
from idlepool.formats.software_wishes import read_packages, read_software_file
from idlepool.formats.submit import checkpoint_rules, values
from idlepool.formats.submit.file_lists import parse_remaps
from idlepool.formats.submit.submit_file import read_submit_file
from idlepool.manager.address_lists import parse_network, spelled
from idlepool.manager.addresses import Endpoint
from idlepool.manager.overflow import errands, parcels
from idlepool.protocol import api, channel, versions
from idlepool.protocol.decoding import decode
from idlepool.protocol.group_policy import parse_group_policy, read_setting
from idlepool.protocol.ids import AttemptId, JobPattern
from idlepool.protocol.inputs import Inputs
from idlepool.protocol.invite import Invite
from idlepool.protocol.output_routes import OutputRoutes
from idlepool.submitter.images import documents, references
from idlepool.text import parse_duration
from idlepool.workstation.slots import policy_report
from idlepool.workstation.slots.policy_file import load_policy
from idlepool.workstation.starter.web_address import Hopeless, WebAddress

_MOST_JOBS = 50
_MOST_ENTRIES = 100
_ONE_EVENT = re.compile(r"\d{3} \(001\.000\.000\) 2001-02-03 00:00:00 .*\n(?:(?:\t|    )(?!\s*\.\.\.).+\n)*\.\.\.\n")
_CHANNELS = [
    versions.MessageReader(kinds) for kinds in (channel.FromAgent | channel.Peeked, channel.FromManager | channel.Peek)
]


def _typed(data):
    """As Python hands over a word of the command line."""
    return data.decode(errors="surrogateescape")


def _saved(name, data):
    (path := Path(name).absolute()).write_bytes(data)
    return path


def classad(data):
    try:
        expr = parse(_typed(data))
    except ClassAdSyntaxError:
        return
    assert parse(str(expr)) == expr
    expr.evaluate(ClassAd({"a": 1, "b": "text", "c": [1, 2.5]}), now=0)


def classad_json(data):
    try:
        given = json.loads(data)
    except (ValueError, RecursionError):
        return
    try:
        ad = ClassAd.from_json(given)
    except ClassAdSyntaxError:
        return
    assert ClassAd.from_json(msgspec.json.decode(msgspec.json.encode(ad.to_json()))) == ad
    assert ClassAd.parse(str(ad)) == ad


def words(data):
    """Arguments and environments, in both styles."""
    if not (text := data.decode(errors="replace").replace("\0", "")):
        return
    with suppress(UserError, ValueError):
        text = values.arguments(text)
    try:
        found = arguments.split_arguments(text)
        variables = values.environment(text or "A=1")
    except (UserError, ValueError):
        return
    assert arguments.split_arguments(arguments.join_arguments(found)) == found
    assert arguments.split_environment(arguments.join_environment(variables)) == variables


def amounts(data):
    """Durations, sizes, rates and hours of the week, also in a group's policy."""
    text = _typed(data)
    with suppress(UserError):
        assert 0 < parse_duration(text) < 1e9
    with suppress(UserError):
        assert 0 <= checkpoint_rules.seconds(text) < 2**31
    with suppress(UserError):
        assert not isinstance(size := values.size(text, values.MIB), int) or 0 <= size <= 2**53
    for measure in (policy_amounts.SIZE, policy_amounts.RATE, policy_amounts.CORES):
        with suppress(UserError):
            assert measure.least <= (measure.read(text) or measure.least) <= measure.most
    with suppress(UserError):
        assert isinstance(parse(hours_expression(text)).evaluate(ClassAd({"ClockDay": 1, "ClockMin": 600})), bool)
    for name in ("", "StartIdleTime = ", "RefusedUsers = "):
        with suppress(UserError):
            assert all(read_setting(*each) is not None for each in parse_group_policy(name + text).items())


def names(data):
    """Job ids, protocol versions, addresses and invites: each prints as something that reads back the same."""
    text = _typed(data)
    readers = [(kind.parse, str) for kind in (JobPattern, AttemptId, versions.Span, Endpoint, Invite)]
    for read, show in [*readers, (parse_network, spelled)]:
        try:
            value = read(text)
        except UserError:
            continue
        assert value is None or read(show(value)) == value


def url(data):
    with suppress(Hopeless):
        address = WebAddress.parse("https://files.example/a/b").redirected(data.decode(errors="replace"))
        assert address.url.scheme == "https"
        assert not re.search(r"[\r\n]", "".join([*address.headers().values(), address.url.request_uri]))


def remaps(data):
    text, _, name = data.decode(errors="replace").partition("\n")
    try:
        found = parse_remaps(text)
    except ValueError:
        return
    assert all(found) and all(found.values())
    if route := OutputRoutes(None, found).route(name):
        assert set(route.below) <= set(name.split("/"))


def message(data):
    for read in _CHANNELS:
        try:
            heard = read(data)
        except msgspec.DecodeError:
            continue
        assert heard is None or read(msgspec.json.encode(heard)) == heard


def request(data):
    for shape in (api.Submission, api.EnrolRequest, api.InviteRequest, api.Action, api.Deliveries, api.Refusal):
        try:
            heard = decode(data, shape)
        except msgspec.DecodeError:
            continue
        assert msgspec.json.decode(msgspec.json.encode(heard), type=shape) == heard


def user_log(data):
    """Whatever event the manager sends is written as one event, and no more."""
    try:
        event = decode(data, userlog.LogEvent)
    except msgspec.DecodeError:
        return
    text = userlog.render(event, 1, 0, datetime(2001, 2, 3))
    assert _ONE_EVENT.fullmatch(text) and len(text.splitlines()) == text.count("\n")


def image_document(data):
    for kind in (documents.Manifest, documents.Configuration, tuple[documents.Saved, ...]):
        with suppress(UserError):
            found = documents.parse(data, kind)
            assert documents.parse(msgspec.json.encode(found), kind) == found
            if kind is documents.Manifest:
                documents.refuse_odd_layers(found)


def image_layer(data):
    with suppress(*layers.DAMAGE):
        stream = layers.decompressed(io.BufferedReader(io.BytesIO(data)))
        for entry, content in itertools.islice(layers.entries(stream), _MOST_ENTRIES):
            assert layers.kib_of(entry) > 0
            assert content is None or len(content.read(1 << 16)) <= entry.size


def returned_archive(data):
    """Of a forwarded job. The manager can read whatever is made of it."""
    fetch = errands.Fetch(1, errands.Expected(True, "kept", OutputRoutes(None, {})), Inputs(), with_files=True)
    answer = parcels.unpack(fetch, _saved(parcels.OUTPUTS, data).parent)
    assert msgspec.json.decode(msgspec.json.encode(answer), type=errands.Answer) == answer


def image_reference(data):
    with suppress(UserError):
        found = references.locate(data.decode(errors="replace"), Path.cwd())
        assert isinstance(found, Path) or references.locate("docker://" + "".join(found), Path.cwd()) == found


def policy(data):
    with suppress(UserError):
        json.dumps(policy_report.summary(load_policy(_saved("policy.conf", data))), allow_nan=False)


def submit_file(data):
    with suppress(UserError):
        file = read_submit_file(_saved("job.sub", data), folder=Path.cwd(), environ={"HOME": "/"})
        if sum(queue.jobs for queue, _ in file._queues) <= _MOST_JOBS:
            for cluster in file.expand(itertools.count(1).__next__):
                for job in itertools.islice(cluster.jobs(), 2):
                    sent = msgspec.json.encode(job.to_json())
                    assert ClassAd.from_json(msgspec.json.decode(sent)).to_json() == job.to_json()


def dag_file(data):
    with suppress(UserError):
        graph = dag.read_dag(_saved("x.dag", data), folder=Path.cwd())
        assert dag.Dag.from_snapshot(graph.snapshot()) == graph
        assert list(dot_lines(graph))
        for index, node in enumerate(graph.nodes[:5]):
            if node.kind is not dag.Kind.SUBDAG:
                dag.submission(graph, index, dag.Progress())


def rescue_file(data):
    graph = dag.read_dag(_saved("r.dag", b"JOB A a\nJOB B b\nFINAL F f\n"), folder=Path.cwd())
    with suppress(UserError):
        after = dag.rescued(graph, _saved("rescue", data))
        assert [node.name for node in after.nodes] == ["A", "B", "F"] and not after.nodes[2].done
        assert dag.Dag.from_snapshot(after.snapshot()) == after


def _software(name, data):
    with suppress(UserError):
        msgspec.json.encode(read_software_file(_saved(name, data), str))


def environment_yml(data):
    _software("given.yml", data)


def requirements_txt(data):
    _software("given.txt", data)


def inline_metadata(data):
    _software("given.py", data)


def packages(data):
    for interpreter in ("python3", "Rscript"):
        with suppress(UserError):
            text = data.decode(errors="replace").replace("\0", "")  # It comes from a submit file, which has no NUL.
            msgspec.json.encode(read_packages(text, interpreter, Path.cwd(), str))


def job_script(data):
    with suppress(UserError):
        read_job_script(_typed(data), Path("job.sh"), "/work", 0o022)


PURE = (classad, classad_json, words, amounts, names, url, remaps, message, request, user_log)
PURE += (image_document, image_layer)
OF_FILES = (image_reference, policy, submit_file, dag_file, rescue_file)
OF_FILES += (environment_yml, requirements_txt, inline_metadata, packages, returned_archive, job_script)
TARGETS = {target.__name__: target for target in PURE + OF_FILES}

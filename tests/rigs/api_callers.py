"""Callers of a real manager's routes, who say exactly what the test tells them."""

import hashlib
import io
import secrets
import time
from contextlib import contextmanager

import msgspec
import pytest

from idlepool.classad import ClassAd
from idlepool.formats.userlog import RunUsage
from idlepool.protocol import channel
from idlepool.protocol.api import ClusterSubmission, ProcSubmission, Role, Submission
from idlepool.protocol.credentials import load_credentials
from idlepool.protocol.files import FileEntry
from idlepool.protocol.https import Refused
from idlepool.protocol.inputs import Inputs
from idlepool.protocol.tls import MANAGER_NAME, client_context
from rigs.blocking_websocket import connected
from rigs.manager_bench import advert


def entry_for(name, content):
    return FileEntry(name, hashlib.sha256(content).hexdigest(), len(content))


def upload(client, folder, content, attempt=""):
    (folder / "upload").write_bytes(content)
    entry = entry_for("data", content)
    client.upload(folder / "upload", entry, attempt=str(attempt))
    return entry


def download(client, entry, attempt=""):
    content = io.BytesIO()
    client.download(entry, content, attempt=str(attempt))
    return content.getvalue()


def submission(client, *, files=(), software=(), runs_on="nowhere", key=None, **attributes):
    number = client.reserve_cluster(key or secrets.token_hex(16))
    ad = ClassAd.parse(f'[Requirements = TARGET.Label == "{runs_on}"]').to_json() | attributes
    inputs = Inputs(files=files, software=software)
    return Submission("laptop", [ClusterSubmission.of(number, ad, [inputs], [ProcSubmission({}, 0)])])


def submit(client, **details):
    prepared = submission(client, **details)
    client.submit(prepared)
    return prepared.clusters[0].id


def refusal(call, *arguments, **options):
    with pytest.raises(Refused) as caught:
        call(*arguments, **options)
    return caught.value


class PlayedAgent:
    def __init__(self, socket):
        self.socket = socket

    def say(self, message):
        self.socket.send(msgspec.json.encode(message))

    def hear(self, kind):
        while not isinstance(message := msgspec.json.decode(self.socket.recv(20), type=channel.FromManager), kind):
            pass
        return message

    def finish(self, attempt, outputs, **details):
        finished = channel.Finished(0, None, RunUsage(), outputs, **details)
        self.say(channel.Report(attempt, channel.OUTCOME_NUMBER, time.time(), finished))
        self.hear(channel.Acknowledged)


@contextmanager
def played_agent(workstation, attributes=""):
    """It is offered the jobs that were submitted with `runs_on` set to its name."""
    credentials = load_credentials(workstation.home)
    with connected(
        f"wss://{credentials.addresses[0]}{channel.CHANNEL_PATH}",
        ssl=client_context(credentials.authority),
        server_hostname=MANAGER_NAME,
        additional_headers={"Authorization": f"Bearer {credentials.token(Role.MACHINE)}"},
        proxy=None,
    ) as socket:
        agent = PlayedAgent(socket)
        agent.say(channel.Hello(workstation.name, advert(f'Label = "{workstation.name}"; {attributes}'), (), 0.0))
        agent.hear(channel.LeaseGranted)
        yield agent

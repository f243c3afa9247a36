from datetime import datetime

import msgspec
import pytest

from idlepool.formats import userlog
from idlepool.formats.userlog import RunUsage, render

WHEN = datetime(2026, 3, 4, 5, 6, 7)
RUN = RunUsage(3725.9, 2, peak_memory_kib=5000, disk_kib=56, bytes_sent=11, bytes_received=5_000_000_000)
TOTAL = RunUsage(90061, 4, bytes_sent=22, bytes_received=6_000_000_000)
RUN_VALUES = {"RunRemoteUsage": "Usr 0 01:02:05, Sys 0 00:00:02", "SentBytes": 11, "ReceivedBytes": 5_000_000_000}
SLOT = userlog.Slot(2, 100, 20480, 2000, 2003)
EVENTS = [
    (userlog.Submitted("laptop"), 0, {"SubmitHost": "<laptop>"}),
    (userlog.Executing("lab-3", "slot1@lab-3"), 1, {"ExecuteHost": "<lab-3>", "SlotName": "slot1@lab-3"}),
    (userlog.Evicted("owner is back", 1011, RUN), 4, {"Reason": "owner is back", "ReasonCode": 1011, **RUN_VALUES}),
    (userlog.Evicted("back", 1011, RUN, SLOT, checkpointed=True), 4, {"Checkpointed": True, **RUN_VALUES}),
    (userlog.Checkpointed(RUN, 4096), 3, {"RunRemoteUsage": RUN_VALUES["RunRemoteUsage"], "SentBytes": 4096}),
    (userlog.Evicted("", 0, RUN), 4, {"Checkpointed": False, **RUN_VALUES}),
    (
        userlog.Terminated(3, None, RUN, TOTAL, cpus=2, memory_mib=100, disk_kib=20480),
        5,
        {
            **RUN_VALUES,
            "TerminatedNormally": True,
            "ReturnValue": 3,
            "TotalRemoteUsage": "Usr 1 01:01:01, Sys 0 00:00:04",
            "TotalSentBytes": 22,
            "TotalReceivedBytes": 6_000_000_000,
            "RequestCpus": 2,
            "Cpus": 2,
            "MemoryUsage": 5,
            "RequestMemory": 100,
            "Memory": 100,
            "DiskUsage": 56,
            "RequestDisk": 20480,
            "Disk": 20480,
        },
    ),
    (
        userlog.Terminated(None, 9, RUN, TOTAL, cpus=1, memory_mib=1, disk_kib=123_456_789_012),
        5,
        {"TerminatedNormally": False, "TerminatedBySignal": 9, "DiskUsage": 56, "RequestDisk": 123_456_789_012},
    ),
    (
        userlog.Terminated(0, None, RUN, TOTAL, 2, 100, 20480, seconds_executing=2000, seconds_busy=2003),
        5,
        {"CpusUsage": 1.86, "TimeExecuteUsage": 2000, "TimeSlotBusyUsage": 2003, "MemoryUsage": 5, "Cpus": 2},
    ),
    (userlog.Evicted("back", 1011, RUN, SLOT), 4, {"Reason": "back", **RUN_VALUES}),
    (
        userlog.Requeued(3, None, "again", RUN, SLOT),
        4,
        {"TerminatedAndRequeued": True, "ReturnValue": 3, "Reason": "again", **RUN_VALUES},
    ),
    (userlog.Requeued(None, 11, "again", RUN, SLOT), 4, {"TerminatedBySignal": 11, "Reason": "again"}),
    (userlog.ImageSize(5000), 6, {"Size": 5000, "MemoryUsage": 5, "ResidentSetSize": 5000}),
    (userlog.Remark("plots/ was left behind"), 8, {"Info": "plots/ was left behind"}),
    (userlog.Disconnected("lab-3", "slot1@lab-3"), 22, {"StartdName": "slot1@lab-3", "StartdAddr": "<lab-3>"}),
    (userlog.Reconnected("lab-3", "slot1@lab-3"), 23, {"StartdName": "slot1@lab-3", "StarterAddr": "<lab-3>"}),
    (userlog.ReconnectFailed("too late", "slot1@lab-3"), 24, {"StartdName": "slot1@lab-3", "Reason": "too late"}),
    (userlog.AttributeChanged("JobPrio", "5", "3"), 33, {"Attribute": "JobPrio", "Value": "3"}),
    (userlog.AttributeChanged("Rank", "", "Memory"), 33, {"Attribute": "Rank", "Value": "Memory"}),
    (userlog.AttributeChanged("Rank", "a + b", "0"), 33, {"Attribute": "Rank", "Value": "0"}),
    (userlog.FileTransfer("input", finished=False), 40, {"Type": 2}),
    (userlog.FileTransfer("input", finished=True), 40, {"Type": 3}),
    (userlog.FileTransfer("output", finished=False), 40, {"Type": 5}),
    (userlog.FileTransfer("output", finished=True), 40, {"Type": 6}),
    (userlog.Aborted("removed by zoë"), 9, {"Reason": "removed by zoë"}),
    (userlog.Aborted(""), 9, {}),
    (userlog.Suspended(4), 10, {"NumberOfPIDs": 4}),
    (userlog.Unsuspended(), 11, {}),
    (userlog.Held("no file", 12, 2), 12, {"HoldReason": "no file", "HoldReasonCode": 12, "HoldReasonSubCode": 2}),
    (userlog.Held("", 1, 0), 12, {"HoldReasonCode": 1}),
    (userlog.Released("by hand"), 13, {"Reason": "by hand"}),
]
FORGED = "\n...\n009 (001.000.000) 2026-01-01 00:00:00 Job was aborted.\n...\n"


def read_back(tmp_path, events):
    import htcondor2

    path = tmp_path / "job.log"
    path.write_text("".join(render(event, 1234, 5, WHEN) for event in events), encoding="utf-8")
    return list(htcondor2.JobEventLog(str(path)).events(stop_after=0))


@pytest.mark.needs("htcondor")
@pytest.mark.parametrize(("event", "number", "values"), EVENTS)
def test_htcondor_reads_each_event_back(tmp_path, event, number, values):
    read, following = read_back(tmp_path, [event, userlog.Unsuspended()])
    assert (int(read.type), read.cluster, read.proc, read.timestamp) == (number, 1234, 5, WHEN.timestamp())
    assert {name: read.get(name) for name in values} == values
    assert int(following.type) == 11


@pytest.mark.needs("htcondor")
@pytest.mark.parametrize(
    "text", [FORGED, FORGED.replace("\n", "\r"), FORGED.replace("\n", "\u2028"), "...", "\0\x1b[2J\udc80", "x" * 20_000]
)
def test_users_text_cannot_forge_or_break_an_event(tmp_path, text):
    events = [
        userlog.Submitted(text),
        userlog.Executing(text, text),
        userlog.Evicted(text, 1011, RUN),
        userlog.Held(text, 12, 2),
        userlog.Released(text),
        userlog.Aborted(text),
        userlog.Requeued(1, None, text, RUN, SLOT),
        userlog.Remark(text),
        userlog.Disconnected(text, text),
        userlog.Reconnected(text, text),
        userlog.ReconnectFailed(text, text),
        userlog.AttributeChanged(text, text, text),
    ]
    read = read_back(tmp_path, events)
    assert [int(event.type) for event in read] == [0, 1, 4, 12, 13, 9, 4, 8, 22, 23, 24, 33]
    assert read[3]["HoldReasonCode"] == 12
    lines = (tmp_path / "job.log").read_text(encoding="utf-8").splitlines()
    assert sum(line.strip().startswith("...") for line in lines) == len(events)
    assert all(line.lstrip("\t").isprintable() for line in lines)


@pytest.mark.parametrize("event", [event for event, _, _ in EVENTS])
def test_events_travel_as_json(event):
    assert msgspec.json.decode(msgspec.json.encode(event), type=userlog.LogEvent) == event


def test_an_eviction_has_the_resource_table_although_htcondors_reader_skips_it():
    lines = render(userlog.Evicted("back", 1011, RUN, SLOT), 1, 0, WHEN).splitlines()
    assert ["Memory", "(MB)", ":", "5", "100", "100"] in [line.split() for line in lines]

"""The startd's side of the conversation with the manager: reports until acknowledged, adverts, and the lease."""

from collections import deque
from collections.abc import Iterable

from msgspec.structs import replace

from idlepool.clock import Instant
from idlepool.protocol import channel
from idlepool.protocol.ids import AttemptId

_LEASE_SHARE_USED = 0.8
"""The rest is the margin in which the jobs are killed, before the manager may requeue them."""
_LONGEST_SILENCE_SECONDS = 60
_ADVERTS_IN_A_FLURRY, _FLURRY_SECONDS = 20, 2
_OCCUPANCY = dict.fromkeys(("State", "Activity", "NumJobs", "Cpus", "Memory", "Disk", "Gpus"))
"""The manager counts what is free from its own placements, and has these to show."""


class Uplink:
    def __init__(self) -> None:
        self.connected = False
        self.joined = True
        self.problem = ""
        self.work_is_waiting = False
        self.heartbeat_seconds = float(_LONGEST_SILENCE_SECONDS)
        self._outgoing: list[channel.FromAgent] = []
        self._unacknowledged: dict[AttemptId, list[channel.Report]] = {}
        self._report_count = 0
        self._advertised: channel.Advert | None = None
        self._advertised_at: deque[float] = deque(maxlen=_ADVERTS_IN_A_FLURRY)
        self._lease_ends = -1.0
        self._next_heartbeat = 0.0

    @property
    def has_news_under_way(self) -> bool:
        return self.connected and bool(self._unacknowledged)

    def awaits_acknowledgement(self, attempt: AttemptId) -> bool:
        return attempt in self._unacknowledged

    def holds_lease(self, now: Instant) -> bool:
        return now.steady < self._lease_ends

    def connect(self) -> None:
        self.connected, self.joined, self.problem, self._advertised = True, True, "", None

    def disconnect(self, problem: str, *, joined: bool) -> None:
        self.connected, self.joined, self.problem, self.work_is_waiting = False, joined, problem, False

    def note_twin(self, address: str) -> None:
        self.problem = address and (
            f"A machine at {address} uses this one's token, as a clone would. This one keeps working. "
            "Ask the pool's administrator to give that one a new invite."
        )

    def forget_pool(self) -> list[AttemptId]:
        """Returns the attempts whose reports nobody will now acknowledge."""
        forgotten, self._unacknowledged, self._lease_ends = list(self._unacknowledged), {}, -1.0
        return forgotten

    def take_lease(self, lease: channel.LeaseGranted) -> None:
        self._lease_ends = lease.asked_at + lease.seconds * _LEASE_SHARE_USED
        self.heartbeat_seconds = min(lease.seconds / 5, _LONGEST_SILENCE_SECONDS)
        self._next_heartbeat = min(self._next_heartbeat, lease.asked_at + self.heartbeat_seconds)

    def report(self, attempt: AttemptId, news: channel.News, now: Instant) -> None:
        self._report_count += 1
        number = channel.OUTCOME_NUMBER if isinstance(news, channel.Outcome) else self._report_count
        report = channel.Report(attempt, number, now.wall, news)
        self._unacknowledged.setdefault(attempt, []).append(report)
        self._outgoing.append(report)

    def acknowledge(self, acknowledged: channel.Acknowledged) -> None:
        reports = self._unacknowledged.pop(acknowledged.attempt, [])
        if later := [report for report in reports if report.number > acknowledged.number]:
            self._unacknowledged[acknowledged.attempt] = later

    def messages(
        self, name: str, advert: channel.Advert, running: Iterable[AttemptId], now: Instant
    ) -> list[channel.FromAgent]:
        """What to send now. The advert goes ahead of reports, so a machine that gives a job back is not asked again."""
        messages, self._outgoing = self._outgoing, []
        if not self.connected:
            return []
        if self._advertised is None:
            attempts = tuple(sorted({*running, *self._unacknowledged}))
            repeated = [report for reports in self._unacknowledged.values() for report in reports]
            messages = [channel.Hello(name, advert, attempts, now.steady), *repeated]
            self._next_heartbeat = now.steady + self.heartbeat_seconds
            self._advertised = advert
        elif advert != self._advertised and not self._can_wait(advert, self._advertised, now):
            messages.insert(0, advert)
            self._advertised = advert
            self._advertised_at.append(now.steady)
        if now.steady >= self._next_heartbeat:
            messages.append(channel.Heartbeat(now.steady))
            self._next_heartbeat = now.steady + self.heartbeat_seconds
        return messages

    def _can_wait(self, advert: channel.Advert, last: channel.Advert, now: Instant) -> bool:
        """Each short job would cause four adverts. With a job the machine ticks often, so none waits for long."""
        times = self._advertised_at
        return (
            len(times) == _ADVERTS_IN_A_FLURRY
            and now.steady - times[0] < _FLURRY_SECONDS
            and advert.ad["State"] == "Claimed"
            and "Suspended" not in (advert.ad["Activity"], last.ad["Activity"])
            and replace(advert, ad=advert.ad | _OCCUPANCY) == replace(last, ad=last.ad | _OCCUPANCY)
        )

"""The manager's routes, as methods."""

from idlepool.home import Home
from idlepool.protocol import api
from idlepool.protocol.administration import invitation
from idlepool.protocol.api import Role
from idlepool.protocol.channel import AdJson
from idlepool.protocol.credentials import load_credentials
from idlepool.protocol.https import ManagerConnection
from idlepool.protocol.ids import JobId


class PoolClient(ManagerConnection):
    def __init__(self, home: Home, *roles: Role) -> None:
        """Calls as the first of `roles` that the home has; by default, as a submitter."""
        credentials = load_credentials(home)
        token = credentials.token(*(roles or (Role.USER, Role.ADMIN)))
        self.is_admin = token == credentials.tokens.get(Role.ADMIN)
        super().__init__(credentials.addresses, credentials.authority, token, credentials.proxy)

    def invite(self, request: api.InviteRequest) -> str:
        return invitation(self, request).invite

    def revoke(self, name: str) -> str:
        return self.call("revoke", api.Revocation(name), str)

    def machines(self) -> list[AdJson]:
        return self.call("machines", None, list[AdJson])

    def known_machines(self) -> list[AdJson]:
        """Also those that are offline, as they last were."""
        return self.call("machines/known", None, list[AdJson])

    def jobs(self, selection: api.Selection) -> list[AdJson]:
        return self.call("jobs", selection, list[AdJson])

    def batches(self, selection: api.Selection) -> list[api.Batch]:
        return self.call("jobs/batches", selection, list[api.Batch])

    def history(self, selection: api.Selection, limit: int) -> list[AdJson]:
        return self.call("jobs/history", api.HistoryQuery(selection, limit), list[AdJson])

    def act(self, action: api.Action) -> list[JobId]:
        return self.call("jobs/act", action, list[JobId])

    def wait(self, selection: api.Selection, seconds: float) -> api.Settled:
        return self.call("jobs/wait", api.WaitRequest(selection, seconds), api.Settled)

    def reserve_cluster(self, key: str) -> int:
        return self.call("clusters/reserve", api.Reservation(key), int)

    def give_back_cluster(self, key: str) -> None:
        self.call("clusters/give-back", api.Reservation(key), type(None))

    def missing_files(self, sha256s: list[str], sizes: list[int] | None = None) -> list[str]:
        return self.call("files/missing", api.Hashes(sha256s, sizes or []), list[str])

    def submit(self, submission: api.Submission) -> None:
        self.call("clusters/submit", submission, type(None))

    def open_clusters(self) -> list[int]:
        """Those of this home that the manager has yet to tell it the last of."""
        return self.deliveries(api.DeliveryRequest(after=1 << 53, seconds=0)).open_clusters

    def deliveries(self, request: api.DeliveryRequest) -> api.Deliveries:
        return self.call("deliveries", request, api.Deliveries)

"""Named groups of machines, and the policy of each."""

import sqlite3
import time
from collections.abc import Collection

from idlepool.database import transaction
from idlepool.errors import UserError
from idlepool.protocol.administration import Group
from idlepool.protocol.channel import GroupPolicy
from idlepool.protocol.group_policy import parse_group_policy


class Groups:
    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database
        self._read: dict[tuple[str, str], GroupPolicy] = {}

    def listed(self) -> list[Group]:
        query = (
            "SELECT machine_group, count(*) FROM enrolments WHERE NOT revoked AND (ends IS NULL OR ends > ?) GROUP BY 1"
        )
        sizes = dict(self._database.execute(query, (time.time(),)).fetchall())
        rows = self._database.execute("SELECT name, policy FROM machine_groups ORDER BY name")
        return [Group(name, sizes.get(name, 0), policy) for name, policy in rows]

    def exists(self, name: str) -> bool:
        return self._database.execute("SELECT 1 FROM machine_groups WHERE name = ?", (name,)).fetchone() is not None

    def refuse_near_namesake(self, name: str) -> None:
        """A slip of the shift key would make a group with no policy, and move machines out of the one meant."""
        names = [row[0] for row in self._database.execute("SELECT name FROM machine_groups")]
        if name not in names and (meant := next((it for it in names if it.casefold() == name.casefold()), None)):
            raise UserError(f"the pool has no group {name!r}", fix=f"Did you mean {meant}?")

    def machines_in(self, name: str) -> set[str]:
        return {row[0] for row in self._database.execute("SELECT id FROM enrolments WHERE machine_group = ?", (name,))}

    def policy_for(self, machine: str) -> GroupPolicy:
        query = (
            "SELECT machine_group, policy FROM enrolments, machine_groups AS g WHERE id = ? AND g.name = machine_group"
        )
        row = self._database.execute(query, (machine,)).fetchone() or ("", "")
        if row not in self._read:
            self._read[row] = GroupPolicy(row[0], parse_group_policy(row[1]))
        return self._read[row]

    def change(self, name: str, add: Collection[str], remove: Collection[str], policy: str | None) -> None:
        """Machines are given by id."""
        with transaction(self._database) as database:
            database.execute("INSERT OR IGNORE INTO machine_groups VALUES (?, '')", (name,))
            if policy is not None:
                database.execute("UPDATE machine_groups SET policy = ? WHERE name = ?", (policy, name))
            moves = [*(("", each) for each in remove), *((name, each) for each in add)]
            database.executemany("UPDATE enrolments SET machine_group = ? WHERE id = ?", moves)
        self._read.clear()

    def delete(self, name: str) -> None:
        with transaction(self._database) as database:
            database.execute("DELETE FROM machine_groups WHERE name = ?", (name,))
            database.execute("UPDATE enrolments SET machine_group = '' WHERE machine_group = ?", (name,))
            database.execute("UPDATE invites SET machine_group = '' WHERE machine_group = ?", (name,))

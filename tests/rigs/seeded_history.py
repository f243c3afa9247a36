"""A plausible past for a pool, put into its store by the code that records the real one."""

import math
import random
import time
from contextlib import closing

from idlepool.database import open_database
from idlepool.manager.accountant import Account
from idlepool.manager.instructions import Keep
from idlepool.manager.schedd.store import QueueStore
from idlepool.manager.schema import MIGRATIONS
from idlepool.manager.trends import steps
from idlepool.manager.trends.steps import Seen
from idlepool.manager.trends.tally import Totals

HOUR, DAY = 3600, 86400
USERS = ("alice", "bob", "carol", "dave", "erin")


def seed_history(home, users=USERS, cores=400, days=365, seed=1):
    """For a manager that is not running. The manager was off for an hour yesterday, and for a few days in the year."""
    with closing(open_database(home.manager_folder / "queue.sqlite", MIGRATIONS)) as database:
        database.execute("PRAGMA synchronous = OFF")
        seed_store(database, time.time(), users, cores, days, seed)


def seed_store(database, now, users=USERS, cores=400, days=365, seed=1):
    chance, store = random.Random(seed), QueueStore(database)
    totals, accounts = store.kept("usage", Totals), {user: Account(1000) for user in users}
    rhythms = {user: (chance.uniform(0.3, 1), chance.uniform(2, 40) * DAY, chance.uniform(0, 7)) for user in users}
    for at, seconds in _spans(now, days):
        if 14 * HOUR < now - at < 15 * HOUR or 200 * DAY < now - at < 204 * DAY:
            continue
        size = cores * (1 - 0.4 * (now - at) / (365 * DAY) / max(days / 365, 1))
        moments = range(at, at + seconds, HOUR)
        owned = size * sum(map(_share_with_owners, moments)) / len(moments) * chance.uniform(0.95, 1.05)
        wishes = {
            user: weight * max(math.sin(2 * math.pi * at / length + phase) + 0.5, 0)
            for user, (weight, length, phase) in rhythms.items()
        }
        demand = 2.2 * sum(wishes.values()) / len(users)
        withheld = size * 0.02 * (at // DAY % 9 == 0)
        working = (size - owned - withheld) * min(demand, 1) * chance.uniform(0.92, 0.98)
        for user, wish in wishes.items():
            theirs = working * wish / (sum(wishes.values()) or 1)
            given = int(theirs * seconds * 1000)
            lost = int(given * 0.15 * owned / size * chance.uniform(0.5, 1.5))
            gain = Totals(given, int((given - lost) * 0.98), lost, given // 2_400_000, lost // 900_000)
            totals[user] = totals.get(user, Totals()).plus(gain)
            account, kept = accounts[user], 0.5 ** (seconds / DAY)
            account.real = max(kept * account.real + (1 - kept) * theirs, 0.5)
            account.core_seconds += given / 1000
        store.commit(Keep("usage", user, each) for user, each in totals.items())
        state = (1, owned, size - owned - working - withheld, working, withheld, max(demand - 1, 0) * 20 * cores)
        priorities = {user: account.effective for user, account in accounts.items()}
        steps.record(database, at, Seen(*(each * seconds for each in state)), priorities)
    store.commit(Keep("account", user, account) for user, account in accounts.items())


def _spans(now, days):
    """Each as long as the finest step that is still kept of its time."""
    at = int(now - days * DAY) // DAY * DAY
    while at + 300 <= now:
        seconds = DAY if now - at > 9 * DAY else HOUR if now - at > 26 * HOUR else 300
        yield at, seconds
        at += seconds


def _share_with_owners(at):
    moment = time.gmtime(at)
    office = math.exp(-(((moment.tm_hour + moment.tm_min / 60 - 13) / 4.2) ** 4))
    return 0.08 + office * (0.62 if moment.tm_wday < 5 else 0.1)

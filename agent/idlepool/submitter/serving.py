"""The shadow's answers to what its standard-universe jobs ask of their submit folders."""

import logging
import os
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager

from idlepool.errors import UserError
from idlepool.home import Home
from idlepool.protocol.backoff import retry_delays
from idlepool.protocol.files import FileEntry
from idlepool.protocol.pool_client import PoolClient
from idlepool.protocol.remote_files import Answer, Question, Reply
from idlepool.submitter.ledger import Ledger
from idlepool.submitter.served_folder import ServedFolder

log = logging.getLogger(__name__)

_AT_ONCE = 8
_RETRY_SECONDS = 5


@contextmanager
def serving_files(home: Home) -> Iterator[None]:
    server = _Server(home)
    threading.Thread(target=server.run, daemon=True).start()
    try:
        yield
    finally:
        server.stopped.set()


class _Server:
    def __init__(self, home: Home) -> None:
        self.stopped = threading.Event()
        self._home = home
        self._in_hand: set[Question] = set()
        self._hands = threading.Semaphore(_AT_ONCE)

    def run(self) -> None:
        delays = retry_delays(_RETRY_SECONDS)
        while not self.stopped.is_set():
            try:
                with closing(PoolClient(self._home)) as client:
                    while not self.stopped.is_set():
                        self._take(client)
            except (UserError, OSError, sqlite3.OperationalError):  # The shadow's own rounds report these.
                self.stopped.wait(next(delays))

    def _take(self, client: PoolClient) -> None:
        for question in client.call("remote-files/questions", list(self._in_hand), list[Question]):
            with closing(Ledger(self._home)) as ledger:
                record = ledger.lookup(question.attempt.job)
            folder = ServedFolder(record[0], self._home) if record else None
            self._hands.acquire()
            self._in_hand.add(question)
            threading.Thread(target=self._reply, args=(client, question, folder), daemon=True).start()

    def _reply(self, client: PoolClient, question: Question, folder: ServedFolder | None) -> None:
        try:
            client.call("remote-files/reply", Reply(question, _answer(client, question, folder)), type(None))
        except (UserError, OSError) as obstacle:
            log.warning("Job %s must wait for %r: %s", question.attempt.job, question.name, obstacle)
            self.stopped.wait(_RETRY_SECONDS)
        finally:
            self._in_hand.discard(question)
            self._hands.release()


def _answer(client: PoolClient, question: Question, folder: ServedFolder | None) -> Answer:
    # To say that the file does not exist could make the job give a wrong result.
    if not folder or not folder.is_present():
        raise UserError("its submit folder, or the record of it, is gone")
    try:
        if question.is_listing:
            return Answer(folder.listing(question.name))
        if not question.name or not (path := folder.find(question.name)):
            return Answer()
        if question.is_look and path.is_file() and os.access(path, os.R_OK):
            details = path.stat()
            return Answer((FileEntry(question.name, size=details.st_size, executable=bool(details.st_mode & 0o100)),))
        entry = FileEntry(question.name, is_folder=True) if path.is_dir() else FileEntry.of(path, question.name)
    except OSError as failure:
        log.warning("Job %s cannot have %r: %s", question.attempt.job, question.name, failure.strerror)
        return Answer(is_unreadable=True)
    if entry.size and entry.size >> 10 <= question.room_kib and client.missing_files([entry.sha256]):
        client.upload(path, entry)
    return Answer((entry,))

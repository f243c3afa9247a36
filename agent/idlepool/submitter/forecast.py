"""On how many machines a job can run. It is asked beside the submit, which it must never fail or hold up."""

import threading
from contextlib import closing, suppress

from idlepool.errors import UserError
from idlepool.formats.submit import Cluster
from idlepool.home import Home
from idlepool.protocol.fairness import prospects
from idlepool.protocol.pool_client import PoolClient
from idlepool.submitter import software_hints
from idlepool.submitter.intentions import is_local

_PATIENCE_SECONDS = 0.3


class Forecast:
    def __init__(self, home: Home) -> None:
        self._home = home
        self._asking: threading.Thread | None = None
        self._sentence = ""

    def begin(self, clusters: list[Cluster]) -> None:
        self._asking = threading.Thread(target=self._ask, args=(clusters,), daemon=True)
        self._asking.start()

    def sentence(self) -> str:
        """Empty if there is no answer yet."""
        if self._asking:
            self._asking.join(_PATIENCE_SECONDS)
        return self._sentence

    def _ask(self, clusters: list[Cluster]) -> None:
        job = next(clusters[0].jobs())
        if is_local(job):
            return
        are_unlike = len(clusters) > 1 or any(
            name.startswith(("Request", "Requirements", "Want")) for each in clusters[0].differences for name in each
        )
        with suppress(UserError, OSError), closing(PoolClient(self._home)) as client:
            sentence = prospects(client, job.to_json()).sentence
            sentence = f"{sentence} {software_hints.cure(software_hints.missing_interpreter(sentence), job)}".strip()
            self._sentence = f"The jobs' needs differ. For {clusters[0].id}.0: {sentence}" if are_unlike else sentence

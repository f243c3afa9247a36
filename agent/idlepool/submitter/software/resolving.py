"""Resolving what a job wants for each platform, or recalling how it was resolved.

Each platform gets a process of its own (worker.py). They run side by side, and the solver stays out of this process:
it is large, and its threads can crash a Python that is shutting down.
"""

import hashlib
import importlib.util
import os
import queue
import subprocess
import threading
import time
from collections.abc import Iterable, Mapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec
import psutil

from idlepool.durable import write_file
from idlepool.errors import UserError
from idlepool.formats.software import Wants
from idlepool.home import Home
from idlepool.protocol.software import Environment
from idlepool.relaunch import is_bundled, module_command
from idlepool.submitter.inputs import Progress, unshown
from idlepool.submitter.software.cache import Cache
from idlepool.submitter.software.messages import Advance, Answer, Errand, Request, state_of
from idlepool.submitter.software.platforms import Platform
from idlepool.submitter.software.settings import read_settings

__all__ = ["REMEMBERED_SECONDS", "Platform", "Resolution", "resolve", "resolve_again"]

REMEMBERED_SECONDS = 86400
"""So long the same wants give the same versions: workstations keep their built copy, and a DAG's nodes agree."""
_SOLVERS = ("rattler", "uv")


@dataclass(frozen=True)
class Resolution:
    found: dict[Platform, Environment]
    failures: dict[Platform, str]
    sources: dict[str, Path]
    """Each part's file, by its SHA-256."""


def resolve(wants: Wants, platforms: Iterable[Platform], home: Home, bar: Progress = unshown) -> Resolution:
    return _resolution(wants, dict.fromkeys(platforms, wants), home, bar, is_first=True)


def resolve_again(wants: Wants, narrowed: Mapping[Platform, Wants], home: Home, bar: Progress) -> Resolution:
    """`wants` has resolved on these platforms, and is now narrowed for each."""
    return _resolution(wants, narrowed, home, bar, is_first=False)


def _resolution(
    wants: Wants, asked: Mapping[Platform, Wants], home: Home, bar: Progress, *, is_first: bool
) -> Resolution:
    try:
        cache, settings = Cache(home.cache_folder / "software"), read_settings()
        requests = {
            platform: Request(replace(own, origin=""), platform, settings, str(cache.folder))
            for platform, own in asked.items()
        }
        answers = _answers(_digest(replace(wants, origin="")), requests, cache, bar, is_first=is_first)
    except OSError as failure:
        raise UserError(f"cannot keep the job's software: {failure.strerror}", file=failure.filename) from None
    found = {platform: answer.environment for platform, answer in answers.items() if answer.environment}
    return Resolution(
        found,
        {platform: answer.failure for platform, answer in answers.items() if not answer.environment},
        {part.sha256: cache.path(part.sha256) for environment in found.values() for part in environment.parts},
    )


def _answers(
    wish: str, requests: dict[Platform, Request], cache: Cache, bar: Progress, *, is_first: bool
) -> dict[Platform, Answer]:
    with ExitStack() as stack:
        # Of two submits at once, the second takes the first one's answer.
        with bar("Waiting for another submit", 1, "submits") as advance:
            stack.enter_context(cache.turn(wish, lambda: advance(0)))
        earlier = {platform: _recall(request, cache, REMEMBERED_SECONDS) for platform, request in requests.items()}
        answers = {platform: answer for platform, answer in earlier.items() if answer and _is_current(answer)}
        if unanswered := [Errand(requests[each], earlier[each]) for each in requests if each not in answers]:
            _require_solvers()
            fresh = _ask_workers(unanswered, bar)
            # When nothing resolved, the user is about to put that right, perhaps by publishing a package.
            keeps_failures = not is_first or any(answer.environment for answer in (answers | fresh).values())
            for platform, answer in fresh.items():
                if answer.is_passing:
                    old = _recall(requests[platform], cache, float("inf"))
                    answer = old if old and _is_current(old) else answer
                elif answer.environment or keeps_failures:
                    _remember(requests[platform], answer, earlier[platform], cache)
                answers[platform] = answer
            cache.trim()
    return {platform: answers[platform] for platform in requests}


def _digest(value: object) -> str:
    return hashlib.sha256(msgspec.json.encode(value)).hexdigest()


def _recall(request: Request, cache: Cache, max_age_seconds: float) -> Answer | None:
    file = cache.resolutions / _digest(request)
    try:
        age = time.time() - file.stat().st_mtime
        answer = msgspec.json.decode(file.read_bytes(), type=Answer)
    except (FileNotFoundError, msgspec.DecodeError):
        return None
    if abs(age) > max_age_seconds:
        return None
    parts = answer.environment.parts if answer.environment else ()
    return answer if all(cache.use(part.sha256) for part in parts) else None


def _is_current(answer: Answer) -> bool:
    return answer.local_state == state_of(answer.local_sources)


def _remember(request: Request, answer: Answer, earlier: Answer | None, cache: Cache) -> None:
    """An answer that has only been confirmed keeps its age."""
    file = cache.resolutions / _digest(request)
    is_confirmed = earlier is not None and earlier.environment == answer.environment
    resolved_at = file.stat().st_mtime if is_confirmed else time.time()
    write_file(file, msgspec.json.encode(answer))
    os.utime(file, (resolved_at, resolved_at))


def _require_solvers() -> None:
    if is_bundled():
        raise UserError(
            "a job that brings its software needs package solvers, which the installers leave out for their size",
            fix="In idlepool's source folder, run `pipx install '.[environments]'`, and submit with that copy. "
            "It uses the same login.",
        )
    if not all(map(importlib.util.find_spec, _SOLVERS)):
        raise UserError(
            "a job that brings its software needs package solvers, which are in the extra `environments`",
            fix="Run `pipx inject idlepool py-rattler uv` or, if pip installed idlepool, `pip install py-rattler uv`.",
        )


def _ask_workers(errands: list[Errand], bar: Progress) -> dict[Platform, Answer]:
    news: queue.SimpleQueue[tuple[Platform, Advance | Answer]] = queue.SimpleQueue()
    answers: dict[Platform, Answer] = {}
    with ExitStack() as workers, ExitStack() as shown:
        for errand in errands:
            worker = subprocess.Popen(
                module_command("idlepool.submitter.software.worker"),
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                env=os.environ | errand.request.settings.network,
            )
            listener = threading.Thread(target=_listen, args=(worker, errand, news), daemon=True)
            listener.start()
            workers.callback(_end, worker, listener)
        advance = shown.enter_context(bar("Resolving software", len(errands), "platforms"))
        missing_bytes, is_downloading = 0, False
        while len(answers) < len(errands):
            try:
                platform, message = news.get(timeout=0.2)
            except queue.Empty:
                advance(0)
                continue
            if isinstance(message, Answer):
                answers[platform] = message
                advance(0 if is_downloading else 1)
                continue
            missing_bytes += message.expected_bytes - message.arrived_bytes
            if message.expected_bytes:
                shown.close()
                advance, is_downloading = shown.enter_context(bar("Downloading software", missing_bytes, "B")), True
            advance(message.arrived_bytes)
    return answers


def _listen(
    worker: "subprocess.Popen[bytes]", errand: Errand, news: "queue.SimpleQueue[tuple[Platform, Advance | Answer]]"
) -> None:
    assert worker.stdin and worker.stdout
    with suppress(OSError, msgspec.DecodeError), worker.stdout:
        with worker.stdin:
            worker.stdin.write(msgspec.json.encode(errand))
        for line in worker.stdout:
            message = msgspec.json.decode(line, type=Advance | Answer)
            news.put((errand.request.platform, message))
            if isinstance(message, Answer):
                return
    news.put((errand.request.platform, Answer(failure="the package solver ended without an answer", is_passing=True)))


def _end(worker: "subprocess.Popen[bytes]", listener: threading.Thread) -> None:
    with suppress(psutil.Error):
        for helper in psutil.Process(worker.pid).children(recursive=True):
            helper.kill()
    worker.kill()
    worker.wait()
    listener.join(timeout=5)

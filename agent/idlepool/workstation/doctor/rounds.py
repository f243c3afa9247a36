"""Runs the examinations side by side, each in a process, so that one that hangs or crashes is only a finding."""

import multiprocessing
import time
from collections.abc import Callable, Iterator, Mapping
from multiprocessing.connection import Connection

from idlepool.errors import UserError
from idlepool.workstation.findings import Finding, Verdict

Examination = Callable[[], list[Finding]]

_FAULT_FIX = "Run `idlepool doctor` again. If this stays, show it to the pool's administrator."


def carry_out(examinations: Mapping[str, Examination], seconds: float) -> Iterator[Finding]:
    """The findings in the order of their topics, each as soon as it is known."""
    deadline = time.monotonic() + seconds
    running = []
    try:
        for topic, examination in examinations.items():
            receiver, sender = multiprocessing.Pipe(duplex=False)
            process = multiprocessing.Process(target=_examine, args=(topic, examination, sender), daemon=True)
            with sender:
                process.start()
            running.append((topic, process, receiver))
        for topic, _, receiver in running:
            if not receiver.poll(max(deadline - time.monotonic(), 0)):
                yield Finding(topic, Verdict.FAILS, f"The check did not finish in {seconds:g} s.", _FAULT_FIX)
                continue
            try:
                yield from receiver.recv()
            except EOFError:
                yield Finding(topic, Verdict.FAILS, "The check crashed.", _FAULT_FIX)
    finally:
        for _, process, receiver in running:
            receiver.close()
            process.kill()
            process.join(1)


def failure_of(topic: str, mistake: UserError) -> Finding:
    sentence = str(UserError(mistake.cause.rstrip("."), file=mistake.file, line=mistake.line))
    return Finding(
        topic, Verdict.FAILS, f"{sentence if mistake.file else sentence[:1].upper() + sentence[1:]}.", mistake.fix
    )


def _examine(topic: str, examination: Examination, sender: Connection) -> None:
    try:
        sender.send(examination())
    except UserError as mistake:
        sender.send([failure_of(topic, mistake)])
    except Exception as fault:
        sender.send([Finding(topic, Verdict.FAILS, f"The check crashed: {fault!r}.", _FAULT_FIX)])
    except KeyboardInterrupt:
        pass

"""Files of a job's submit folder, relayed from its shadow to its workstation."""

from idlepool import clock
from idlepool.manager.api.relay import Asked, Dealings
from idlepool.manager.api.routing import SUBMITTERS, Call, Route
from idlepool.protocol.api import Refusal, Role
from idlepool.protocol.https import Refused
from idlepool.protocol.remote_files import POLL_SECONDS, Answer, Question, Reply

_MOST_QUESTIONS_OF_A_JOB = 64


async def _ask(call: Call) -> Answer | None:
    """None if the shadow has not answered yet."""
    question, hub, now = await call.body(Question), call.pool.hub, clock.steady()
    if not (job := hub.core.queue.held_by(call.caller.id, question.attempt)):
        raise Refused(403, Refusal("this workstation does not hold that job"))
    home = hub.core.queue.cluster_of(job).record.home
    dealings = call.pool.relay.dealings.setdefault(question.attempt, Dealings(call.caller.id, home))
    dealings.forget_abandoned(now)
    if question not in dealings.asked and len(dealings.asked) >= _MOST_QUESTIONS_OF_A_JOB:
        raise Refused(429, Refusal("that job is waiting for too many files at once"))
    asked = dealings.asked.setdefault(question, Asked(now, now))
    asked.last = now
    hub.wake(home)
    while asked.answer is None and await hub.change(now + POLL_SECONDS, home):
        pass
    if asked.answer is not None:
        dealings.asked.pop(question, None)
    return asked.answer


async def _questions(call: Call) -> list[Question]:
    """Those for the caller's home, but for the ones that it says it is working on."""
    in_hand, deadline = set(await call.body(list[Question])), clock.steady() + POLL_SECONDS
    while True:
        fresh = [question for question in _unanswered(call) if question not in in_hand]
        if fresh or not await call.pool.hub.change(deadline, call.caller.home):
            return fresh


def _unanswered(call: Call) -> list[Question]:
    queue, relay = call.pool.hub.core.queue, call.pool.relay
    relay.dealings = {attempt: each for attempt, each in relay.dealings.items() if queue.held_by(each.machine, attempt)}
    own = (each for each in relay.dealings.values() if each.home == call.caller.home)
    return [question for each in own for question, asked in each.asked.items() if asked.answer is None]


async def _reply(call: Call) -> None:
    reply = await call.body(Reply)
    dealings = call.pool.relay.dealings.get(reply.question.attempt)
    if dealings and dealings.home == call.caller.home and (asked := dealings.asked.get(reply.question)):
        asked.answer = reply.answer
        dealings.served.update(entry.sha256 for entry in reply.answer.entries)
        call.pool.hub.wake(dealings.home)


ROUTES = (
    Route("/v1/remote-files/ask", (Role.MACHINE,), _ask),
    Route("/v1/remote-files/questions", SUBMITTERS, _questions),
    Route("/v1/remote-files/reply", SUBMITTERS, _reply),
)

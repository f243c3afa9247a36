import asyncio
from types import SimpleNamespace

from idlepool.manager.api import pausing
from idlepool.manager.dashboard import jobs_view
from idlepool.manager.survey import Survey
from idlepool.protocol.api import Role
from rigs.manager_bench import ManagerBench, advert


def test_a_costly_reason_serves_for_the_next_job_like_it(monkeypatch):
    bench, surveys = ManagerBench(), []
    bench.connect("desk", advert("Available = false"))
    first, second = bench.submit(procs=["", ""])
    hub = SimpleNamespace(core=bench.core, commit=lambda: None)
    call = SimpleNamespace(pool=SimpleNamespace(hub=hub), caller=SimpleNamespace(name="alice", role=Role.USER))
    monkeypatch.setattr(jobs_view.clock, "steady", lambda: 0)
    monkeypatch.setattr(pausing, "Survey", lambda *given: surveys.append(Survey(*given)) or surveys[-1])
    for job in first, second:
        (note,) = asyncio.run(jobs_view._why_waiting(call, bench.core.batches.open[job.cluster].record))
        assert note.startswith(f"Job {job} is waiting: 1 machine")
        bench.act("hold", job)
    assert len(surveys) == 1

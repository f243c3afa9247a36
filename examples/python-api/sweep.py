"""Submits a job for each row, follows them, and reads their outputs. Run it in this folder: python sweep.py"""

from pathlib import Path

import idlepool
from idlepool import Template, events

ROWS = [{"name": "pendulum", "length": 1.0}, {"name": "child's swing", "length": 2.5}]

with idlepool.Pool() as pool:
    submission = pool.submit(
        {
            "executable": "period.py",
            "arguments": [Template("$(name)"), Template("$(length)")],
            "output": Template("period.$(Process).out"),
            "request_memory": "64MB",
        },
        items=ROWS,
    )
    for event in pool.events(submission):
        match event:
            case events.Started(job=job, machine=machine):
                print(f"{job} started on {machine}")
            case events.Held(job=job, reason=reason):
                print(f"{job} is held, so it is cancelled: {reason}")
                pool.cancel(job)
    for job in pool.wait(submission):
        if job.exit_code == 0:
            print(Path(f"period.{job.id.proc}.out").read_text(), end="")

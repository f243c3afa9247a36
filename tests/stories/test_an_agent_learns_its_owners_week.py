"""A real agent's pattern, from its file to its advert."""

import json
import time

from rigs.pool import ALWAYS, Pool
from rigs.waiting import wait_until


def test_an_agent_advertises_what_it_has_learnt_and_keeps_learning(tmp_path):
    with Pool(tmp_path) as pool:
        pool.manager.start()
        desk = pool.workstation("desk", ALWAYS + "\nSTART = ClockMin >= 0\n")
        assert "ExpectedFreeSeconds" not in pool.manager.machines()["desk"]
        wait_until(lambda: pool.manager.machines()["desk"]["Available"], desk.log)
        desk.stop()
        (file,) = tmp_path.rglob("habits.json")
        learnt = json.loads(file.read_text())
        assert sum(learnt["ended"]) >= 1

        always_free = {"since": time.time() - 30 * 86400, "free": [6] * 336, "ended": [0] * 336}
        file.write_text(json.dumps(learnt | always_free))
        desk.start()
        wait_until(lambda: pool.manager.machines().get("desk", {}).get("ExpectedFreeSeconds") == 48 * 3600, desk.log)

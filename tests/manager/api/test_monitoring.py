"""History, usage, metrics and health, from a real manager."""

import json
import os
import socket
import subprocess
import time
import urllib.request
from contextlib import suppress

import pytest
from prometheus_client.parser import text_string_to_metric_families

from idlepool.protocol import channel, trends
from idlepool.protocol.api import Action, Role, Selection
from idlepool.protocol.files import Outputs
from idlepool.protocol.https import Unreachable
from idlepool.protocol.ids import JobPattern
from idlepool.protocol.trends import TrendQuery, UsageQuery
from rigs.api_callers import played_agent, submission, submit
from rigs.own_manager import own_manager
from rigs.seeded_history import seed_history
from rigs.small_disks import failing_writes
from rigs.waiting import wait_until

MANUAL = "docs/monitoring.md"


@pytest.fixture(scope="module")
def scene(own):
    """One job has ended, one runs, one waits and one is held."""
    user, desk = own.member(Role.USER, "-zoë"), own.member(Role.MACHINE)
    with played_agent(desk) as agent:
        for is_to_end in (True, False):
            submit(user.client, runs_on=desk.name)
            attempt = agent.hear(channel.Offer).attempt
            agent.say(channel.Report(attempt, 1, time.time(), channel.Started()))
            agent.hear(channel.Acknowledged)
            if is_to_end:
                agent.finish(attempt, Outputs())
        submit(user.client)
        user.client.act(Action("hold", Selection([JobPattern(submit(user.client))])))
        yield user


def metrics(own, token):
    status, text = own.ask(token, "GET /metrics")
    assert status == 200, text
    samples = (sample for family in text_string_to_metric_families(text) for sample in family.samples)
    return {" ".join([each.name.removeprefix("idlepool_"), *each.labels.values()]): each.value for each in samples}


def blocks_of_the_manual(pytestconfig):
    return [each.split("```")[0] for each in (pytestconfig.rootpath / MANUAL).read_text().split("```yaml\n")[1:]]


def test_the_routes_tell_of_work_up_to_this_moment(own, scene):
    pool, users = trends.pool_trend(scene.client, TrendQuery()), trends.user_trends(scene.client, TrendQuery("week"))
    assert (len(pool.times), pool.working[0], pool.total.runs_finished) == (288, None, 1)
    assert [each.name for each in users.users] == ["-zoë"]
    assert 0 < pool.total.core_hours <= users.users[0].total.core_hours
    status, text = own.ask(scene.token, "POST usage/csv", UsageQuery("day"))
    assert status == 200 and text.startswith("\ufeffstart_utc,") and ",'-zoë," in text


def test_the_command_prints_a_table_json_and_csv(own, scene):
    assert own.manager.run("usage").splitlines()[1].split()[::4] == ["-zoë", "1"]
    assert own.manager.json("usage", "--since", "2020-01", "--by", "day")["total"]["runs_finished"] == 1
    assert own.manager.run("usage", "--csv").splitlines()[1].split(",")[2] == "'-zoë"


def test_the_metrics_count_the_pool_and_name_nobody(own, scene):
    trends.usage(scene.client, UsageQuery())
    found = metrics(own, own.scraper().token)
    assert [found[f"jobs {state}"] for state in ("idle", "running", "suspended", "held")] == [1, 1, 0, 1]
    assert (found["cores working"], found["machines working"], found["finished_runs_total"]) == (1, 1, 1)
    assert (found["healthy"], found["waiting_users"]) == (1, 1) and found["given_core_seconds_total"] > 0
    assert not [name for name in found if "zoë" in name or "machine-" in name]


def test_the_manual_lists_every_metric(own, pytestconfig):
    names = {name.split()[0] for name in metrics(own, own.admin.token) if not name.startswith("process_")}
    manual = (pytestconfig.rootpath / MANUAL).read_text()
    assert not [name for name in names if f"`idlepool_{name}`" not in manual]


@pytest.mark.needs("prometheus")
def test_promtool_finds_no_fault_in_the_metrics_or_the_manuals_alerts(own, scene, pytestconfig, tmp_path):
    (tmp_path / "rules.yml").write_text(blocks_of_the_manual(pytestconfig)[1])
    for what in (["metrics"], ["rules", tmp_path / "rules.yml"]):
        text = own.ask(own.admin.token, "GET /metrics")[1]
        done = subprocess.run(["promtool", "check", *what], input=text, text=True, capture_output=True)
        assert done.returncode == 0, done


def test_a_scrapers_token_is_private_and_is_ended_by_name(own, pytestconfig):
    folder = own.manager.folder / "prometheus"
    printed = own.manager.run("scraper", folder)
    shown = printed.replace(str(folder), "/etc/prometheus").replace(own.manager.address, "127.0.0.1:9620")
    assert shown == blocks_of_the_manual(pytestconfig)[0]
    token = (file := folder / "idlepool-prometheus.token").read_text()
    assert "already has a member called 'prometheus'" in own.manager.refused("scraper", folder)
    assert file.read_text() == token and not file.stat().st_mode & 0o077 and len(os.listdir(folder)) == 2
    assert metrics(own, token)
    assert own.admin.client.revoke("prometheus") == "the scraper prometheus"
    assert own.ask(token, "GET /metrics")[0] == 401


def test_health_is_one_word_and_fails_when_the_queue_cannot_be_saved(tmp_path):
    with own_manager(tmp_path) as own:
        own.spawn()
        own.wait_until_up()
        assert own.ask("", "GET /health") == (200, "ok\n")
        unsent = submission(own.admin.client)
        with failing_writes(own.manager):
            with pytest.raises(Unreachable):
                own.admin.client.submit(unsent)
            assert own.ask("", "GET /health") == (503, "unavailable\n")
            found = metrics(own, own.admin.token)
            assert found["healthy"] == 0 and found["failed_commits_total"] >= 1
            assert trends.usage(own.admin.client, UsageQuery()).rows == []


@pytest.mark.slow
def test_health_fails_though_nobody_has_tried_to_write_and_then_recovers(tmp_path):
    with own_manager(tmp_path) as own:
        own.spawn()
        own.wait_until_up()
        with failing_writes(own.manager):
            assert own.ask("", "GET /health")[0] == 503
        wait_until(lambda: own.ask("", "GET /health")[0] == 200, "it to be well", interval=0.5)
        assert "The health check fails" in own.manager.log()


@pytest.mark.slow
def test_history_outlasts_a_kill_a_backup_and_a_restore(pool, tmp_path):
    def recorded():
        with pool.manager.client() as client:
            usage = trends.usage(client, UsageQuery(by="month"))
            return usage.total, [(row.user, row.start, row.core_hours) for row in usage.rows]

    pool.manager.stop()
    seed_history(pool.manager.home)
    pool.manager.start()
    seeded, researcher = recorded(), pool.researcher()
    pool.workstation("desk")
    researcher.run("wait", researcher.submit_script("sleep 2"))
    pool.manager.kill()
    pool.manager.start()
    before = recorded()
    assert before[0].runs_finished == seeded[0].runs_finished + 1
    assert 2 <= round((before[0].kept_core_hours - seeded[0].kept_core_hours) * 3600) < 60
    pool.manager.run("backup", tmp_path / "pool.zip")
    pool.manager.stop()
    pool.manager.run("restore", tmp_path / "pool.zip", "--replace")
    pool.manager.start()
    assert recorded() == before


@pytest.mark.slow
@pytest.mark.needs("prometheus")
def test_prometheus_scrapes_with_the_printed_configuration_until_its_token_is_revoked(own, scene, tmp_path):
    def value_of(expression):
        with suppress(OSError, IndexError), direct.open(f"http://{address}/api/v1/query?query={expression}") as answer:
            return json.load(answer)["data"]["result"][0]["value"][1]

    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    printed = own.manager.run("scraper", tmp_path / "für uns", "--name", "real")
    (tmp_path / "prometheus.yml").write_text(f"global:\n  scrape_interval: 1s\n{printed}")
    with socket.create_server(("127.0.0.1", 0)) as spare:
        address = f"127.0.0.1:{spare.getsockname()[1]}"
    options = ["--config.file=prometheus.yml", "--storage.tsdb.path=data", f"--web.listen-address={address}"]
    with subprocess.Popen(["prometheus", *options], cwd=tmp_path) as prometheus:
        try:
            wait_until(lambda: value_of("sum(idlepool_jobs)") == "3", "a scrape", interval=0.5)
            own.admin.client.revoke("real")
            wait_until(lambda: value_of("up") == "0", "a scrape to be refused", interval=0.5)
        finally:
            prometheus.kill()

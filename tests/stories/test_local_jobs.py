"""Jobs that the shadow runs itself, and its notices, on a real pool with no workstation."""

from contextlib import closing

import pytest
from jeepney import HeaderFields, MessageType, message_bus, new_method_return
from jeepney.io.blocking import open_dbus_connection

from rigs.login import Login
from rigs.pool import Marker, Pool
from rigs.waiting import wait_until

UNTIL_GO = "echo run >> runs; for i in $(seq 600); do [ -e go ] && break; sleep 0.1; done; exit 3"


@pytest.fixture(scope="module")
def pool(tmp_path_factory):
    with Pool(tmp_path_factory.mktemp("pool")) as pool:
        pool.manager.start()
        yield pool


@pytest.fixture
def user(pool):
    return pool.researcher(f"user{len(pool.accounts)}")


def test_a_killed_shadow_loses_no_result_and_starts_no_second_copy(user):
    cluster = user.submit_script(f"pwd; {UNTIL_GO}", "universe = local")
    user.wait_for_events(0, 1)
    user.shadow().kill()
    user.write("go", "")
    user.wait_for_events(0, 1, 5)
    assert "exit code 3" in user.run("wait", cluster)
    assert (user.read("runs"), user.read("out.0")) == ("run\n", f"{user.folder}\n")


def test_a_job_whose_keeper_is_killed_is_stopped_before_it_runs_again(user):
    marker = Marker()
    cluster = user.submit_script(UNTIL_GO, f"universe = scheduler\narguments = {marker}")
    user.wait_for_events(0, 1)
    first = min(marker.processes(), key=lambda process: process.create_time())
    first.parent().kill()
    user.wait_for_events(0, 1, 4, 1)
    assert first not in marker.processes()
    user.run("rm", cluster)
    wait_until(lambda: not user.jobs() and not marker.processes(), "the job to go")


def test_hold_stops_it_and_release_runs_what_was_submitted_whatever_was_edited(user):
    marker = Marker()
    cluster = user.submit_script(f'echo "$1"; {UNTIL_GO}', f"universe = local\narguments = {marker}")
    user.wait_for_events(0, 1)
    user.run("hold", cluster)
    wait_until(lambda: not marker.processes(), "the job to stop")
    user.attempt("qedit", cluster, "Arguments", '"edited"')
    user.write("go", "")
    user.run("release", cluster)
    user.run("wait", cluster)
    assert (user.read("runs"), user.read("out.0")) == ("run\nrun\n", f"{marker}\n")


@pytest.mark.needs("dbus")
def test_a_batch_gives_one_notice(user, tmp_path):
    with Login(tmp_path) as login, closing(open_dbus_connection(login.env["DBUS_SESSION_BUS_ADDRESS"])) as bus:
        bus.send_and_get_reply(message_bus.RequestName("org.freedesktop.Notifications"))
        user.env.update(login.env)
        commands = "universe = local\nnotification = Complete\nbatch_name = sweep\narguments = $(Process)"
        user.submit_script('[ "$1" != 1 ]', commands, "queue 3")
        shown = []

        def serve_until_the_shadow_goes():
            try:
                call = bus.receive(timeout=0.1)
            except TimeoutError:
                return shown and not user.shadow()
            if call.header.message_type is MessageType.method_call:
                is_notice = call.header.fields[HeaderFields.member] == "Notify"
                shown.extend([call.body[3:5]] * is_notice)
                bus.send(new_method_return(call, *(("u", (1,)) if is_notice else ("as", (["body-markup"],)))))
            return False

        wait_until(serve_until_the_shadow_goes, "a notice")
    assert shown == [("sweep has finished", "Jobs: 2 succeeded, 1 failed.")]


def test_with_no_desktop_the_notice_goes_to_the_shadows_log(user):
    user.run("wait", user.submit_script("exit 2", "universe = local\nnotification = Error"))
    assert "ended with exit code 2" in (user.home.shadow_folder / "shadow.log").read_text()

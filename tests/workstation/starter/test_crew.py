import threading
from queue import SimpleQueue

from idlepool.workstation.starter import crew
from rigs.waiting import wait_until


def test_stalled_work_holds_up_no_other_and_each_thread_is_prepared_once():
    prepared, all_there, done = [], threading.Barrier(40), SimpleQueue()
    workers = crew.Crew(lambda: prepared.append(threading.current_thread()))
    for _ in range(40):
        workers.begin(lambda: done.put((all_there.wait(60), threading.current_thread())))
    threads = {done.get(timeout=60)[1] for _ in range(40)}
    assert len(prepared) == 40 and set(prepared) == threads and all(thread.daemon for thread in threads)


def test_a_thread_that_waits_gets_the_next_task(monkeypatch):
    def thread_of_a_task(then_linger):
        def task():
            monkeypatch.setattr(crew, "_LINGER_SECONDS", then_linger)
            done.put(threading.current_thread())

        workers.begin(task)
        return done.get(timeout=60)

    workers, done = crew.Crew(), SimpleQueue()
    first = thread_of_a_task(then_linger=600)
    wait_until(lambda: workers._waiting, "it to wait")
    assert thread_of_a_task(then_linger=0) is first


def test_no_task_is_lost_to_a_thread_that_is_just_leaving(monkeypatch):
    monkeypatch.setattr(crew, "_LINGER_SECONDS", 0)
    workers, done, threads = crew.Crew(), SimpleQueue(), set()
    for _ in range(200):
        workers.begin(lambda: done.put(threading.current_thread()))
        threads.add(done.get(timeout=60))
    wait_until(lambda: not any(thread.is_alive() for thread in threads), "the threads to leave")

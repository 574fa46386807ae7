"""Locks between threads, processes and forks."""

import multiprocessing
import os
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

from datakiln.core.system.locks import Locks

FORK = multiprocessing.get_context("fork")


def in_a_fork(function):
    """Starts it, and gives a function that waits for its result."""
    results, sender = FORK.Pipe(duplex=False)
    process = FORK.Process(target=lambda: sender.send(function()), daemon=True)
    process.start()
    sender.close()

    def result():
        assert results.poll(30)
        process.join()
        return results.recv()

    return result


def test_threads_and_processes_take_turns_whatever_they_call_the_folder(tmp_path):
    (tmp_path / "link").symlink_to(tmp_path)
    (count := tmp_path / "count").write_text("0")

    def add(folder):
        with Locks(folder).hold("count"):
            before = int(count.read_text())
            time.sleep(0.002)
            count.write_text(str(before + 1))

    def add_in_threads():
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(add, [tmp_path, tmp_path / "link"] * 10))

    for result in [in_a_fork(add_in_threads) for _ in range(2)]:
        result()
    assert count.read_text() == "40"


def test_a_fork_waits_for_its_parents_thread_and_no_longer(tmp_path):
    locks = Locks(tmp_path)

    def wait():
        with locks.hold("shard"):
            return (tmp_path / "done").exists()

    with ThreadPoolExecutor(1) as thread:
        assert thread.submit(locks.try_acquire, "shard").result()
        waiting = in_a_fork(wait)
        assert not in_a_fork(lambda: locks.try_acquire("shard"))()
        assert not locks.try_acquire("shard")
        (tmp_path / "done").touch()
        thread.submit(locks.release, "shard").result()
    assert waiting()


def test_threads_that_wait_crosswise_are_no_deadlock(tmp_path):
    locks, both_held = Locks(tmp_path), FORK.Barrier(2)

    def cross(own, other):
        held = threading.Event()

        def keep():
            with locks.hold(own):
                both_held.wait(30)
                held.set()
                time.sleep(2.2)

        threading.Thread(target=keep).start()
        held.wait(30)
        with locks.hold(other, quiet=True):
            return True

    results = [in_a_fork(lambda: cross("a", "b")), in_a_fork(lambda: cross("b", "a"))]
    assert all(result() for result in results)


def test_a_shared_lock_admits_only_other_shared_ones(tmp_path):
    locks = Locks(tmp_path)
    with locks.hold("scan", shared=True):
        assert in_a_fork(lambda: locks.try_acquire("scan", shared=True))()
        assert not in_a_fork(lambda: locks.try_acquire("scan"))()


def test_a_lock_clears_when_its_process_is_killed(tmp_path):
    def die():
        with Locks(tmp_path).hold("shard"):
            os.kill(os.getpid(), signal.SIGKILL)

    process = FORK.Process(target=die)
    process.start()
    process.join()
    assert process.exitcode == -signal.SIGKILL
    assert Locks(tmp_path).try_acquire("shard")

import asyncio
import threading
import time
from functools import partial

import psutil
import pytest

from longpkit.batch.workers import in_own_process
from longpkit.errors import InputError
from longpkit.widgets.toolkit.pieces import Task
from longpkit.widgets.toolkit.runner import Runner, Superseded


async def until(condition):
    async with asyncio.timeout(20):
        while not condition():
            await asyncio.sleep(0.005)


def test_only_the_latest_job_reports_and_those_in_between_never_start():
    async def scenario():
        started, results, release = [], [], threading.Event()
        runner = Runner(results.append)

        def job(number):
            return lambda _: (started.append(number), release.wait(20), number)[-1]

        runner.submit(job(0), results.append)
        await until(lambda: started)
        for number in range(1, 50):
            runner.submit(job(number), lambda n: results.append((n, threading.current_thread())))
        release.set()
        await until(lambda: not runner.busy)
        assert started == [0, 49]
        assert results == [(49, threading.current_thread())]

    asyncio.run(scenario())


def test_cancel_stops_the_work_itself():
    async def scenario():
        heard, stopped = [], threading.Event()
        task = Task(heard.append, lambda: heard.append("ended"))

        def endless(progress):
            try:
                while True:
                    progress("<b>Working", 0.5)
                    time.sleep(0.001)
            finally:
                stopped.set()

        task.start("Starting", endless, heard.append)
        await until(lambda: "&lt;b&gt;Working" in task.children[-1].value)
        task.cancel_button.click()
        await until(stopped.is_set)
        assert heard == ["ended"]
        assert "lk-hidden" in task._dom_classes

    asyncio.run(scenario())


def test_cancel_ends_a_process_that_works_apart():
    def impatient():
        workers.extend(set(psutil.Process().children()) - before)
        raise Superseded

    before, workers = set(psutil.Process().children()), []
    with pytest.raises(Superseded):
        in_own_process(partial(time.sleep, 600), impatient)
    assert psutil.wait_procs(workers, timeout=0.5)[0]


def test_errors_arrive_in_words_and_the_runner_goes_on():
    def refuse(_):
        raise InputError("Too few values.")

    heard = []
    runner = Runner(heard.append)
    runner.submit(refuse, heard.append)
    runner.submit(lambda _: 1 / 0, heard.append)
    runner.submit(lambda _: "fine", heard.append)
    assert heard[0] == "Too few values."
    assert "division by zero" in heard[1]
    assert heard[2] == "fine"

"""Background jobs end as done or failed, and tasks that keep failing are shown."""

import shutil
import subprocess
import sys
import threading
import time
from contextlib import closing

import pytest

from spanwatch_host.hub.services.jobs.processes import Processes
from spanwatch_host.hub.services.jobs.records import JobKind, JobState
from spanwatch_host.hub.services.jobs.recurring import RECOVERY_S, RecurringTasks, Task
from spanwatch_host.hub.services.jobs.runner import MOST_STARTS, Jobs
from spanwatch_shared.errors import InputError, SpanwatchError

WORKER = """
import os, sys, time
from spanwatch_host.hub.services.jobs.processes import serve
from spanwatch_shared.errors import InputError

def work(request, progress):
    print("Error: a library's noise", end="")
    progress("Error: only progress")
    if request == "refuse":
        raise InputError("There is no signal.")
    if request == "die":
        os._exit(9)
    if request == "hang":
        time.sleep(600)
    return {"asked": request}

serve(str, work)
"""


@pytest.fixture
def worker(tmp_path, monkeypatch):
    (tmp_path / "a_worker.py").write_text(WORKER)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=":")
    return "a_worker"


def started(folder, kind):
    jobs = Jobs(folder)
    jobs.register(kind)
    jobs.resume()
    return closing(jobs)


def ended(jobs, subject="pier"):
    deadline = time.monotonic() + 60
    while not (job := jobs.latest("mail", subject)).has_ended:
        assert time.monotonic() < deadline
        time.sleep(0.01)
    return job


def as_after_a_crash(folder, copy, **options):
    """Copy the folder while its job runs, which is what a hub that is killed leaves."""
    kind = JobKind("mail", int, lambda *_: shutil.copytree(folder, copy), **options)
    with started(folder, kind) as jobs:
        if not jobs.all():
            jobs.submit(kind, "pier", 7)
        ended(jobs)
    return copy


def test_any_error_fails_a_job_which_is_logged_and_shown_until_one_succeeds(tmp_path, caplog):
    kind = JobKind("mail", int, lambda divisor, _: 1 / divisor)
    with started(tmp_path, kind) as jobs:
        jobs.submit(kind, "../B/12", 0)
        assert ended(jobs, "../B/12").state is JobState.FAILED
    assert "The mail for ../B/12 has failed. ZeroDivisionError" in caplog.text
    with started(tmp_path, kind) as jobs:
        [problem] = jobs.problems(time.time())
        assert "division by zero" in problem
        jobs.submit(kind, "../B/12", 1)
        assert ended(jobs, "../B/12").state is JobState.DONE
        assert not jobs.problems(time.time())


def test_a_job_that_a_crash_cut_short_runs_again(tmp_path):
    done = []
    folder = as_after_a_crash(tmp_path / "0", tmp_path / "1")
    with started(folder, JobKind("mail", int, lambda request, _: done.append(request))) as jobs:
        assert ended(jobs).state is JobState.DONE
    assert done == [7]


@pytest.mark.parametrize(("crashes", "can_repeat"), [(MOST_STARTS, True), (1, False)])
def test_a_job_that_may_not_run_again_fails_at_the_restart(tmp_path, crashes, can_repeat):
    folder = tmp_path / "first"
    for crash in range(crashes):
        folder = as_after_a_crash(folder, tmp_path / str(crash))
    with started(folder, JobKind("mail", int, lambda *_: None, can_repeat=can_repeat)) as jobs:
        assert "The hub stopped while it ran" in ended(jobs).error


def test_orderly_stops_never_use_up_a_jobs_starts(tmp_path, worker):
    running = threading.Semaphore(0)
    kind = JobKind(
        "mail",
        str,
        lambda request, _: jobs.processes.run(worker, request, lambda _: running.release()),
    )
    for _ in range(MOST_STARTS + 1):
        with closing(Jobs(tmp_path)) as jobs:
            jobs.register(kind)
            jobs.resume()
            assert all(not job.has_ended for job in jobs.all())
            jobs.submit(kind, "pier", "hang")
            assert running.acquire(timeout=60)


def test_a_new_request_follows_the_running_one_and_replaces_the_waiting_one(tmp_path):
    running = threading.Event()
    may_end = threading.Event()
    done = []

    def run(request, _):
        running.set()
        may_end.wait(60)
        done.append(request)

    kind = JobKind("mail", int, run)
    with started(tmp_path, kind) as jobs:
        jobs.submit(kind, "pier", 1)
        running.wait(60)
        for request in (1, 2, 3):
            jobs.submit(kind, "pier", request)
        may_end.set()
        ended(jobs)
    assert done == [1, 3]


def test_a_damaged_record_is_logged_and_stops_nothing(tmp_path, caplog):
    (tmp_path / "mail+pier.json").write_bytes(b"\0\xff")
    assert Jobs(tmp_path).all() == []
    assert "cannot be read" in caplog.text


def test_a_process_is_judged_by_its_records_and_not_by_what_it_prints(worker):
    said = []
    assert Processes().run(worker, "answer", said.append) == {"asked": "answer"}
    assert said == ["Error: only progress"]
    with pytest.raises(InputError, match=r"^There is no signal\.$"):
        Processes().run(worker, "refuse")
    with pytest.raises(SpanwatchError, match="code 9"):
        Processes().run(worker, "die")


def test_a_process_ends_when_its_hub_is_gone(worker):
    with subprocess.Popen(
        [sys.executable, "-m", worker], stdin=subprocess.PIPE, stdout=subprocess.DEVNULL
    ) as process:
        try:
            process.communicate(b'"hang"\n', timeout=60)
        finally:
            process.kill()
    assert process.returncode == 1


def test_a_task_that_keeps_failing_is_shown_even_if_it_succeeds_in_between(caplog):
    tasks = RecurringTasks()
    divisors = iter([0, 1, 0, 1, 0, 1])
    task = Task("compress reports", lambda: 1 / next(divisors), 5)
    for now in range(4):
        tasks.attempt(task, now)
        assert not tasks.problems(now)
    tasks.attempt(task, 4)
    assert "failed to compress reports 3 times" in tasks.problems(4 + RECOVERY_S)[0]
    tasks.attempt(task, 5)
    assert tasks.problems(6)
    assert not tasks.problems(4 + RECOVERY_S)
    assert len(caplog.records) == 1

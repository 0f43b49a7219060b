import threading

from lookalike import LookalikeError
from lookalike.web.jobs import JobQueue


def test_jobs_stop_at_their_next_report_and_a_failure_ends_only_its_own():
    jobs, started, ran = JobQueue(), threading.Event(), []

    def run_forever(progress):
        while True:
            progress("Working", 1, None)
            started.set()

    def raise_error(progress):
        raise LookalikeError("disk full")

    jobs.submit("endless", run_forever)
    jobs.submit("next", ran.append)
    assert started.wait(30) and jobs.has_pending_job("next") and jobs.current.progress == ("Working", 1, None)
    jobs.cancel_all()
    assert jobs.wait_until_empty(30) and jobs.current.state == "stopped" and not ran
    jobs.submit("failing", raise_error)
    assert jobs.wait_until_empty(30) and (jobs.current.state, jobs.current.error) == ("failed", "disk full")
    jobs.submit("good", lambda progress: "fine")
    assert jobs.wait_until_empty(30) and jobs.current.summary == "fine"

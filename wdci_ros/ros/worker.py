"""A worker thread that drops the oldest waiting jobs, so that latency and memory stay bounded."""

import threading
import time
from collections import deque
from collections.abc import Callable
from typing import Generic, TypeVar

Job = TypeVar("Job")


class LatestOnlyWorker(Generic[Job]):
    def __init__(self, process: Callable[[Job], None]) -> None:
        self.dropped_count = 0
        self._process = process
        self._jobs: deque[Job] = deque()
        self._job_start_time: float | None = None
        self._is_stopped = False
        self._condition = threading.Condition()
        self._thread = threading.Thread(target=self._run, name="enhance", daemon=True)
        self._thread.start()

    @property
    def is_alive(self) -> bool:
        return self._thread.is_alive()

    @property
    def has_backlog(self) -> bool:
        return bool(self._jobs)

    @property
    def busy_seconds(self) -> float:
        start = self._job_start_time
        return 0.0 if start is None else time.monotonic() - start

    def submit(self, job: Job, capacity: int = 1) -> None:
        """At most `capacity` jobs wait, including this one."""
        with self._condition:
            self._jobs.append(job)
            while len(self._jobs) > capacity:
                self._jobs.popleft()
                self.dropped_count += 1
            self._condition.notify()

    def stop(self, timeout: float) -> None:
        with self._condition:
            self._is_stopped = True
            self._condition.notify()
        self._thread.join(timeout)

    def _run(self) -> None:
        while True:
            with self._condition:
                self._condition.wait_for(lambda: self._is_stopped or self._jobs)
                if self._is_stopped:
                    return
                job = self._jobs.popleft()
            self._job_start_time = time.monotonic()
            self._process(job)
            self._job_start_time = None

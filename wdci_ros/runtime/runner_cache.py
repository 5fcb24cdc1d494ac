"""The sole owner of compilation: its results, its threads, and the order of runtimes to try."""

import logging
import threading
import time
from collections import OrderedDict
from collections.abc import Sequence
from dataclasses import dataclass, field

from wdci_ros.errors import format_error
from wdci_ros.runtime.inference_module import InputSpec, Runner
from wdci_ros.runtime.models import Model, RuntimeConfig
from wdci_ros.runtime.probe import ProbeResult, check_agreement, run_probe

REFERENCE = RuntimeConfig("eager", "fp32")
CALLS_BEFORE_SLOW_BUILDS = 100  # a short job should not pay for them
_MAX_ENTRY_COUNT = 4
_MAX_PROBE_PIXELS = 2560 * 1600  # eager PyTorch needs far more memory than the other runtimes
_logger = logging.getLogger("wdci_ros")


@dataclass
class _Entry:
    spec: InputSpec
    runner: Runner | None = None  # the best one so far. Each accepts any other's state.
    is_compiled: bool = False
    call_count: int = 0
    compile_lock: threading.Lock = field(default_factory=threading.Lock)


class RunnerCache:
    """Holds a runner for each of the latest input specs. Threads may share it."""

    def __init__(self, model: Model) -> None:
        self._model, self._candidates = model, model.candidates
        self.description = model.describe(model.candidates.quick[0])
        self._entries: OrderedDict[InputSpec, _Entry] = OrderedDict()
        self._lock = threading.Lock()
        self._thread: threading.Thread | None = None
        self._thread_start_time = 0.0
        self._background_error: Exception | None = None

    @property
    def compile_seconds(self) -> float:
        """For how long `compile_in_background` has been at work, or 0 if it is not."""
        is_running = self._thread is not None and self._thread.is_alive()
        return time.monotonic() - self._thread_start_time if is_running else 0.0

    def is_compiled(self, spec: InputSpec) -> bool:
        entry = self._entries.get(spec)
        return entry is not None and entry.is_compiled

    def get_runner(self, spec: InputSpec) -> Runner:
        """Waits for the compilation."""
        entry = self._get_entry(spec)
        self._compile(entry, in_background=False)
        self._count_call(entry, is_daemon=False)  # a compiler may crash a process that exits
        assert entry.runner is not None
        return entry.runner

    def get_runner_nowait(self, spec: InputSpec) -> Runner | None:
        """The compiled runner, or else the fallback, if the model has one."""
        entry, fallback = self._get_entry(spec), self._candidates.fallback
        if entry.is_compiled:
            self._count_call(entry, is_daemon=True)
        elif entry.runner is None and fallback:
            runner = self._model.build_runner(fallback, spec, False)
            with self._lock:
                if entry.runner is None:
                    entry.runner, self.description = runner, self._model.describe(fallback)
        return entry.runner

    def compile_in_background(self, spec: InputSpec) -> None:
        """Compiles one spec at a time, so call it until `is_compiled`.

        If the last attempt failed, this call raises its error, and the next one tries again.
        """
        error, self._background_error = self._background_error, None
        if error is not None:
            raise error
        if not self.is_compiled(spec) and not self.compile_seconds:
            entry, self._thread_start_time = self._get_entry(spec), time.monotonic()
            self._thread = threading.Thread(target=self._compile_safely, args=(entry,), daemon=True)
            self._thread.start()

    def clear(self) -> None:
        with self._lock:
            self._entries.clear()

    def _get_entry(self, spec: InputSpec) -> _Entry:
        with self._lock:
            entry = self._entries.setdefault(spec, _Entry(spec))
            self._entries.move_to_end(spec)
            while len(self._entries) > _MAX_ENTRY_COUNT:
                self._entries.popitem(last=False)
        return entry

    def _compile_safely(self, entry: _Entry) -> None:
        try:
            self._compile(entry, in_background=True)
        except Exception as error:  # compilers share no narrower class
            self._background_error = error

    def _compile(self, entry: _Entry, in_background: bool) -> None:
        if entry.is_compiled:
            return
        quick, fallback, _ = self._candidates
        with entry.compile_lock:
            if entry.is_compiled:
                return
            if not fallback or not self._select_runtime(entry, quick, in_background):
                config = fallback or quick[0]
                self._install(
                    entry, self._model.build_runner(config, entry.spec, in_background), config
                )
            entry.is_compiled = True

    def _count_call(self, entry: _Entry, is_daemon: bool) -> None:
        entry.call_count += 1
        if entry.call_count == CALLS_BEFORE_SLOW_BUILDS and self._candidates.slow:
            arguments = entry, self._candidates.slow, True
            threading.Thread(target=self._select_runtime, args=arguments, daemon=is_daemon).start()

    def _select_runtime(
        self, entry: _Entry, configs: Sequence[RuntimeConfig], in_background: bool
    ) -> bool:
        """Installs the first config that builds and agrees with the reference, if any does."""
        spec, build = entry.spec, self._model.build_runner
        is_large = spec.width * spec.height > _MAX_PROBE_PIXELS
        probe_spec = spec._replace(width=960, height=544) if is_large else spec
        expected: ProbeResult | None = None
        for config in configs:
            try:
                runner = build(config, probe_spec, in_background)
                expected = expected or run_probe(build(REFERENCE, probe_spec, False), probe_spec)
                check_agreement(run_probe(runner, probe_spec), expected)
                runner = build(config, spec, in_background) if is_large else runner
            except Exception as error:  # compilers share no narrower class
                _logger.warning("%s in %s is rejected: %s", *config, format_error(error))
            else:
                self._install(entry, runner, config)
                return True
        return False

    def _install(self, entry: _Entry, runner: Runner, config: RuntimeConfig) -> None:
        with self._lock:
            entry.runner, self.description = runner, self._model.describe(config)

"""Build a stage's store entry, by running its function or by restoring it from a record."""

import shutil
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import wait
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import NamedTuple

from filelock import Timeout

from tma.engine.backend import ExecutionBackend
from tma.engine.cache_keys import format_names
from tma.engine.cache_resolver import CacheResolver, StageRequest
from tma.engine.context import RecordedTraining
from tma.engine.descriptions import Environment, JournalStage, Origin, Reads, StageStatus
from tma.engine.environment import describe_environment
from tma.engine.job import FallbackRequired, Job
from tma.engine.journal import Journal
from tma.engine.listener import Listener
from tma.engine.reuse import (
    describe_restore,
    merge_traces,
    update_replayed_reads,
)
from tma.engine.source_digests import list_modified_since_start
from tma.engine.stage import Stage
from tma.engine.store import StoreEntry, measure_size_bytes
from tma.engine.traced_reads import ObservedState, collect_trace
from tma.errors import Failure, StageInterrupted, build_refusal, format_path

PARTS_PER_CORE = 4


class StageOutcome(NamedTuple):
    request: StageRequest
    status: StageStatus
    entry: StoreEntry
    seconds: float = 0.0


class CorruptInputError(Exception):
    def __init__(self, name: str, entry: StoreEntry) -> None:
        self.name, self.entry = name, entry


class StageBuilder:
    def __init__(
        self,
        resolver: CacheResolver,
        journal: Journal,
        backend: ExecutionBackend,
        listener: Listener,
        stop: threading.Event,
    ) -> None:
        self.context, self.resolver, self.journal = resolver.context, resolver, journal
        self.backend, self.listener, self.stop = backend, listener, stop
        self.pending_parts: dict[str, set[int]] = {}

    @cached_property
    def environment(self) -> Environment:
        return describe_environment(self.context.workspace)

    def split_stage(self, stage: Stage) -> None:
        """Set the number of parts for the stage's next build."""
        self.pending_parts[stage.name] = set(range(min(stage.max_parts, PARTS_PER_CORE * self.backend.core_count)))

    def record_request(self, request: StageRequest) -> None:
        """Write `request` to the journal, which protects the stage's entry, log and checkpoints from `gc`."""
        line: JournalStage = {
            **request.description,
            "name": request.stage.name,
            "key": request.key,
            "static": request.static_key,
            "family": request.checkpoint_family,
        }
        self.journal.write(line)

    def restore_training(self, request: StageRequest, training: RecordedTraining) -> StageOutcome:
        if training.stage["key"] != request.key and "reads" in training.stage:
            key_builder = self.resolver.key_builder
            trace = key_builder.load_recorded_trace(training.stage["reads"])
            request = replace(request, reads=key_builder.save_trace(trace, ObservedState(), request.static_description))
            self.record_request(request)
        with self.context.store.open_staging_directory(self.journal.run_id) as staging_directory:
            _copy_outputs(training, staging_directory)
            entry = self.context.store.publish_entry(
                staging_directory, request.key, self._report_origin(request, training)
            )
        return StageOutcome(request, "restored", entry)

    def build_stage(
        self, request: StageRequest, inputs: Mapping[str, StoreEntry], candidates: Sequence[RecordedTraining]
    ) -> StageOutcome:
        """Restore the first of `candidates` that passes its restore check, or else run the stage.

        The outcome is "cached" if a concurrent run has published the entry first.
        """
        stage = request.stage
        with self._lock_stage(request):
            request = self.resolver.create_request(
                stage, {source: inputs[alias].digest for alias, source in stage.inputs.items()}
            )
            if (entry := self.context.store.find_entry(request.key)) and entry.is_intact():
                self.record_request(request)
                return StageOutcome(request, "cached", entry)
            for alias, entry in inputs.items():
                if not entry.is_intact():
                    raise CorruptInputError(stage.all_inputs[alias], entry)
            for training in candidates:
                try:
                    return self._run_stage(request, inputs, training)
                except FallbackRequired as error:
                    self.listener.say(f"{stage.name} is not restored from {training.record}: {error}.")
                    self.split_stage(stage)
            if stage.is_training and (reason := self.resolver.describe_checkpoint_mismatch(request)):
                self.listener.say(f"{stage.name} starts from its first step, because {reason}.")
            try:
                return self._run_stage(request, inputs)
            except FallbackRequired as error:
                self.listener.say(f"{stage.name} runs on one core, because {error}.")
                self.pending_parts[stage.name] = {0}
                return self._run_stage(request, inputs)

    def _run_stage(
        self, request: StageRequest, inputs: Mapping[str, StoreEntry], training: RecordedTraining | None = None
    ) -> StageOutcome:
        store, start_time = self.context.store, time.monotonic()
        if request.stage.user_functions and (replay := self.context.replay) and replay.foreign_files:
            message = (
                f"it would run the record's code, and {format_names(list(replay.foreign_files))} "
                "is not the current workspace's own"
            )
            fix = "Read the record's code. If you trust it, pass `run_code=True`, or `--run-code` on the command line."
            raise build_refusal("foreign-code", message, fix)
        with store.open_staging_directory(self.journal.run_id) as staging:
            self._run_parts(request, self._create_job(request, inputs, staging, training))
            if modified_files := list_modified_since_start(request.static_description["code"]):
                raise Failure(
                    f"{format_names(modified_files)} changed after tma started, "
                    "so the result is discarded. Restart tma."
                )
            if request.stage.user_functions:
                request = self._attach_reads(request, staging, training)
                self.record_request(request)
            if training:
                _copy_outputs(training, staging)
            entry = store.publish_entry(
                staging, request.key, self._report_origin(request, training) if training else "ran"
            )
        return StageOutcome(request, "restored" if training else "ran", entry, time.monotonic() - start_time)

    def _report_origin(self, request: StageRequest, training: RecordedTraining) -> Origin:
        origin, caveat = describe_restore(training, request.description)
        self.listener.say(f"{request.stage.name} comes from {training.record}.{caveat} --fresh trains it anyway.")
        return origin

    def _attach_reads(
        self, request: StageRequest, staging_directory: Path, training: RecordedTraining | None
    ) -> StageRequest:
        """Return `request` with its traced reads. A restore or replay must read only what the recorded run read."""
        key_builder, replay = self.resolver.key_builder, self.context.replay
        trace, observed = collect_trace(staging_directory, self.context.code_root, key_builder.snapshot)
        if recorded_reads := training.stage.get("reads") if training else None:
            trace = merge_traces(key_builder.load_recorded_trace(recorded_reads), trace)
        reads = key_builder.save_trace(trace, observed, request.static_description)
        if recorded_reads and (changed_files := _format_unmatched_files(reads, recorded_reads)):
            raise FallbackRequired(f"the files that its code reads differ from the record: {changed_files}")
        if replay and (replayed_reads := replay.reads.get(request.stage.name)):
            if unexpected_files := _format_unmatched_files(reads, replayed_reads):
                message = f"the record's code read {unexpected_files}, whose content matches no recorded digest"
                raise build_refusal("foreign-code", message, "Restore the file to its recorded version.")
            reads = update_replayed_reads(replayed_reads, reads)
        return replace(request, reads=reads)

    @contextmanager
    def _lock_stage(self, request: StageRequest) -> Iterator[None]:
        """Hold the stage's lock, which only prevents duplicate work by concurrent runs. Results do not depend on it."""
        lock = self.context.store.get_lock(request.static_key)
        while not lock.is_locked:
            if self.stop.is_set():
                raise StageInterrupted
            with suppress(Timeout):
                lock.acquire(timeout=0.2)
            self.listener.progress(request.stage.name, 0, "" if lock.is_locked else "waiting for another run")
        try:
            yield
        finally:
            lock.release()

    def _create_job(
        self,
        request: StageRequest,
        inputs: Mapping[str, StoreEntry],
        staging_directory: Path,
        training: RecordedTraining | None,
    ) -> Job:
        context, stage, restore_source = self.context, request.stage, training.directory if training else None
        return Job(
            stage.settings,
            {alias: entry.directory for alias, entry in inputs.items()},
            request.static_description["inputs"],
            staging_directory,
            0,
            len(self.pending_parts[stage.name]),
            context.store.checkpoints / request.checkpoint_name if stage.is_training and not restore_source else None,
            context.workspace,
            context.code_root,
            stage.parent_record,
            dict(self.environment) if stage.is_training else {},
            partial(self.listener.progress, stage.name),
            self.stop.is_set,
            restore_source,
            self.resolver.key_builder.build_trace_config(stage, training) if stage.user_functions else None,
        )

    def _run_parts(self, request: StageRequest, stage_job: Job) -> None:
        name, fractions, failed = request.stage.name, [0.0] * stage_job.part_count, threading.Event()
        log_path = self.context.store.logs / f"{name.replace('/', '-')[:80]}.{request.static_key}.log"

        def report_part(part_index: int, fraction: float, detail: str) -> None:
            fractions[part_index] = fraction
            stage_job.report_progress(sum(fractions) / stage_job.part_count, detail)

        def should_stop() -> bool:
            return stage_job.should_stop() or failed.is_set()

        def run_part(part_index: int) -> None:
            job = replace(
                stage_job,
                part_index=part_index,
                report_progress=partial(report_part, part_index),
                should_stop=should_stop,
            )
            try:
                job.update_progress(0)
                self.backend.run(request, job, log_path)
            except BaseException:
                failed.set()
                raise
            finally:
                self.pending_parts[name].discard(part_index)
            report_part(part_index, 1.0, "")

        log_bytes = measure_size_bytes(log_path)
        futures = [self.backend.executor.submit(run_part, part_index) for part_index in range(stage_job.part_count)]
        wait(futures)
        self.backend.release_workers(stage_job)
        if request.stage.user_functions and measure_size_bytes(log_path) > log_bytes:
            self.listener.say(f"What {name} printed is in {format_path(log_path)}.")
        if errors := [error for future in futures if (error := future.exception())]:
            raise min(errors, key=lambda error: isinstance(error, StageInterrupted))


def _copy_outputs(training: RecordedTraining, staging_directory: Path) -> None:
    """Copy a recorded training's files, except those that the restore check has already written."""
    for file in (file for file in training.stage["recorded"] if not (staging_directory / file).exists()):
        shutil.copyfile(training.directory / file, staging_directory / file)


def _format_unmatched_files(reads: Reads, recorded: Reads) -> str:
    return format_names([name for name, digest in reads["files"].items() if digest not in recorded["files"].values()])

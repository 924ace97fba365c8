"""Curves for TensorBoard. Its own writer has a thread, which meets a full disk with a traceback."""

import time
from collections.abc import Mapping
from pathlib import Path

from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.summary.writer.record_writer import RecordWriter

from baggage_seg.io.atomic import writing


class ScalarLog:
    """What earlier logs in the folder hold from ``first_step`` on is hidden."""

    def __init__(self, folder: Path, first_step: int) -> None:
        self.path = folder / f"events.out.tfevents.{time.time_ns()}"
        started = Event(step=first_step, session_log=SessionLog(status=SessionLog.START))
        self._append(Event(file_version="brain.Event:2"), started)

    def add(self, step: int, values: Mapping[str, float]) -> None:
        scalars = [Summary.Value(tag=tag, simple_value=value) for tag, value in values.items()]
        self._append(Event(step=step, summary=Summary(value=scalars)))

    def _append(self, *events: Event) -> None:
        with writing(self.path):
            self.path.parent.mkdir(exist_ok=True)
            with self.path.open("ab") as file:
                for event in events:
                    event.wall_time = time.time()
                    RecordWriter(file).write(event.SerializeToString())

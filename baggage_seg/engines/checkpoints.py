"""Save a run as it goes and when it is told to stop, and carry it on from there."""

import logging
import time
from typing import Any

import torch
from ignite.engine import Engine, Events

from baggage_seg import ranks
from baggage_seg.engines.checkpoint_file import write_checkpoint
from baggage_seg.engines.fine_tuning import start_from
from baggage_seg.engines.run import Run
from baggage_seg.errors import InputError, Stopped
from baggage_seg.io import atomic_path
from baggage_seg.pipeline.model_folder import snapshot_file, snapshots_in
from baggage_seg.signals import StopRequest

logger = logging.getLogger(__name__)


class Checkpoints:
    """Saves at the start, every ``checkpoint_seconds``, whenever the model was written, and on Ctrl-C or SIGTERM.

    It must follow the handlers whose state it keeps.
    """

    def __init__(self, run: Run) -> None:
        self.run, self._stop = run, StopRequest()

    def attach(self, engine: Engine) -> None:
        engine.logger = logging.Logger(__name__, logging.CRITICAL)  # Ignite would log each error twice more
        engine.add_event_handler(Events.STARTED, self._start)
        engine.add_event_handler(Events.ITERATION_COMPLETED, self._after_step)
        engine.add_event_handler(Events.EXCEPTION_RAISED, self._explain)

    def _start(self, engine: Any) -> None:
        run = self.run
        if state := run.take_checkpoint():
            self._restore(engine, state)
        else:
            if run.source:
                start_from(run.source, engine.network)
            self._save(engine)
        self._saved_at, self._saved_models = time.monotonic(), run.models_written
        if run.over:
            engine.terminate()
        else:
            run.cleanup.enter_context(self._stop)

    def _after_step(self, engine: Any) -> None:
        run = self.run
        due = time.monotonic() - self._saved_at >= run.settings.checkpoint_seconds
        due, signal = map(max, zip(*ranks.gather((due, self._stop.number)), strict=True))
        if due or signal or run.over or run.models_written > self._saved_models:
            self._save(engine)
            self._saved_at, self._saved_models = time.monotonic(), run.models_written
        if signal:
            logger.warning("Stopped and saved at step %d. Run the same command to carry on.", engine.state.iteration)
            raise Stopped(signal)
        if run.over:
            self._stop.__exit__()  # nothing is left to save

    def _save(self, engine: Any) -> None:
        run, weights, device = self.run, engine.network.state_dict(), self.run.device
        if not all(tensor.isfinite().all() for tensor in weights.values()):
            raise run.diverged(engine.state.iteration, "a weight")
        own = {
            "batches": engine.data_loader.state_dict() if engine.state.iteration else None,
            "generator": torch.get_rng_state(),
            "device_generator": torch.cuda.get_rng_state(device) if device.type == "cuda" else None,
        }
        state = {
            "step": engine.state.iteration,
            "settings": run.recorded,
            "data": run.fingerprint,
            "network": weights,
            "optimizer": engine.optimizer.state_dict(),
            "handlers": {name: handler.state_dict() for name, handler in run.stateful.items()},
            "ranks": ranks.gather(own),
        }
        ranks.once(lambda: write_checkpoint(state | {"model": self._model_files()}, run.folder))

    def _model_files(self) -> dict[str, torch.Tensor]:
        """A crash can leave a later model, or half of one, than the validations in the checkpoint describe."""
        files = self.run.kept_files if self.run.models_written else ()
        return {n: torch.frombuffer(bytearray((self.run.folder / n).read_bytes()), dtype=torch.uint8) for n in files}

    def _restore(self, engine: Any, state: dict[str, Any]) -> None:
        run, step = self.run, state["step"]
        try:
            engine.network.load_state_dict(state["network"])
            engine.optimizer.load_state_dict(state["optimizer"])
        except (RuntimeError, ValueError) as error:
            raise run.another_run("another network") from error
        for name, handler in run.stateful.items():
            handler.load_state_dict(state["handlers"][name])
        engine.state.iteration, engine.state.epoch = step, step // engine.state.epoch_length
        own = state["ranks"][ranks.rank()] if len(state["ranks"]) == ranks.size() else {}
        engine.data_loader.resume(step, own.get("batches"))
        if own:
            torch.set_rng_state(own["generator"])
        if own.get("device_generator") is not None and run.device.type == "cuda":
            torch.cuda.set_rng_state(own["device_generator"], run.device)
        ranks.once(lambda: self._restore_model(state["model"], step))
        run.models_written = int(bool(state["model"]))
        logger.info("Carrying on from step %d", step)

    def _restore_model(self, files: dict[str, torch.Tensor], step: int) -> None:
        for snapshot in snapshots_in(self.run.folder) if files else ():
            if snapshot.name > snapshot_file(step).name:
                snapshot.unlink()
        for name in self.run.kept_files if files else ():
            with atomic_path(self.run.folder / name, durable=True) as temporary:
                temporary.write_bytes(files[name].numpy().tobytes())

    def _explain(self, engine: Any, error: BaseException) -> None:
        self.run.close()  # MONAI's runner does not finalize after an error
        if isinstance(error, FloatingPointError):
            raise self.run.diverged(engine.state.iteration, "an answer in validation") from error
        if isinstance(error, MemoryError | torch.OutOfMemoryError) or "can't allocate memory" in str(error):
            cause, remedy = "memory ran out", "Free some and run the same command again, or lower batch_size"
        elif "DataLoader worker" in str(error):  # torch has no class for it, and raises it wherever we are
            cause, remedy = f"a loader died ({str(error).splitlines()[0]})", "Run the same command again"
        else:
            raise error
        raise InputError(self.run.folder, f"training stopped at step {engine.state.iteration}: {cause}", remedy)

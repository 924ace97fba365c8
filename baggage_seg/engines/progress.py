"""Show how training goes: a progress bar, TensorBoard logs and a picture of the curves."""

from functools import cached_property
from statistics import fmean
from typing import TYPE_CHECKING, Any

from ignite.engine import Engine, Events
from tqdm import tqdm

from baggage_seg import ranks
from baggage_seg.engines.stateful import Stateful
from baggage_seg.engines.validation import KeepBest

if TYPE_CHECKING:
    from baggage_seg.report.scalar_log import ScalarLog

BAR = "Training {percentage:3.0f}%|{bar}| {elapsed}<{remaining}{postfix}"
TERMS_INTERVAL = 10  # steps between records of the loss's summands


class Progress(Stateful):
    remembered = ("losses",)

    def __init__(self, validation: KeepBest) -> None:
        self.validation, self.run = validation, validation.writer.run
        self.losses: list[float] = []
        self.run.stateful["progress"] = self

    def attach(self, engine: Engine) -> None:
        if ranks.is_first():
            engine.add_event_handler(Events.ITERATION_COMPLETED, self._update)

    @cached_property
    def _outputs(self) -> tuple[ScalarLog, tqdm]:
        from baggage_seg.report.scalar_log import ScalarLog  # slow to import, and inference never needs it

        progress = self.validation.schedule.progress
        bar = tqdm(total=1.0, initial=progress, bar_format=BAR, mininterval=1, miniters=0, smoothing=0)
        self.run.cleanup.callback(bar.close)  # also when training fails
        return ScalarLog(self.run.folder / "logs", len(self.losses)), bar

    def _update(self, engine: Any) -> None:
        step, rounds, progress = engine.state.iteration, self.validation.rounds, self.validation.schedule.progress
        self.losses.append(engine.state.output["loss"].item())
        log, bar = self._outputs
        log.add(step, {"train/loss": self.losses[-1], "train/learning_rate": engine.optimizer.param_groups[0]["lr"]})
        if step % TERMS_INTERVAL == 0 and (terms := getattr(engine.loss_function, "terms", None)):
            log.add(step, {f"train/{name}_loss": term.item() for name, term in terms.items()})
        checked = f", validation {rounds[-1]['smoothed']:.3f}" if rounds else ""
        bar.set_postfix_str(f"step {step}, loss {fmean(self.losses[-50:]):.3f}{checked}", refresh=False)
        bar.update(max(progress - bar.n, 0))
        if rounds and rounds[-1]["step"] == step:
            from baggage_seg.report.curves import draw_curves
            from baggage_seg.report.pictures import save_figure

            log.add(step, {f"validation/{k}": v for k, v in rounds[-1].items() if isinstance(v, float)})
            curves = draw_curves(self.losses, rounds, kept=self.validation.best["step"])
            save_figure(curves, self.run.folder / "curves.png")
        if progress == 1:
            bar.close()

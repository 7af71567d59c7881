"""Training the chosen model, comparing it, and putting it and its report where they belong."""

import copy
import dataclasses
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mt_bench._utils.listener import Listener, listening
from mt_bench.bench.evaluation import FoldEvaluator, train
from mt_bench.bench.recording import Recorder, Setup, Unrecorded, parameters_of
from mt_bench.datasets.table_task import UserTable
from mt_bench.estimators.registry import find_method
from mt_bench.estimators.storage import save_model
from mt_bench.reporting.validation import write_report
from mt_bench.workflows.fit import provenance, summary
from mt_bench.workflows.fit.choosing import Chosen
from mt_bench.workflows.fit.evidence import Gatherer
from mt_bench.workflows.fit.rivals import Field, line_up


@dataclass(frozen=True)
class FitResult:
    """`figures` are the model's on the held-out rows, and `baseline` those of unconstrained trees.

    `yardstick` has those of monotone LightGBM, where it can take the shapes and is not the method itself.
    `notes` says what was inferred or looks wrong. A tracked fit has a `run_id` and a `uri` in MLflow.
    """

    model: Any
    method: str
    figures: dict[str, float]
    baseline: dict[str, float]
    notes: list[str]
    run_id: str = ""
    uri: str = ""
    yardstick: dict[str, float] = dataclasses.field(default_factory=dict)


@dataclass
class Fitter:
    """`sources` has the command and the digests of the files that were read, for the `report`."""

    table: UserTable
    chosen: Chosen
    choose: Callable[[UserTable], Chosen]
    seed: int
    notes: list[str]
    listener: Listener
    report: Path | None
    sources: dict[str, str]

    def __post_init__(self) -> None:
        self._evaluator = FoldEvaluator(self.table.task, self.table.split, None, blind=False)
        self._is_told = find_method(self.chosen.choice.source).constrained

    def untracked(self, path: Path | None) -> FitResult:
        seconds = self._train(Unrecorded())
        model = self._labelled()
        if path:
            save_model(model, path)
        field, result = self._compared(model, seconds)
        if path:
            summary.show_saved(path, self.listener)
        self._write_report(model, field, provenance.file_digests({"Model file": path}))
        return result

    def tracked(self, logged: dict[str, Any], path: Path | None, register: str | None) -> FitResult:
        """The model reaches the disk before MLflow is asked to take it."""
        from mt_bench.tracking.describing import DESCRIPTION_TAG, description, invitation
        from mt_bench.tracking.keeping import kept_on_disk
        from mt_bench.tracking.models import register_model
        from mt_bench.tracking.parent import parent_run
        from mt_bench.tracking.recorder import PatientRecorder
        from mt_bench.tracking.store import open_store

        store, table, label, parameters = open_store(), self.table, self.chosen.choice.label, self._parameters()
        with parent_run(store, "fit", logged | parameters) as parent:
            logged_already = {"constraints": parameters["constraints"]}
            recorder = PatientRecorder(store, parent.run_id, f"{label} {table.name}", logged_already)
            recorder.setup(
                Setup({}, table.constraints, table.name, parameters["data_digest"], len(table.split.X_train))
            )
            self.listener.say(f"Training {label} as run {parent.run_id} in {store.shown_uri}")
            seconds = self._train(recorder)
            with kept_on_disk(model := self._labelled(), path, parent.run_id) as saved:
                field, result = self._compared(model, seconds)
                if path and saved == path:
                    summary.show_saved(path, self.listener)
                stored = provenance.file_digests({"Model file": path if saved == path else None})
                self._write_report(model, field, stored | {"MLflow run": parent.run_id})
                recorder.require_store()
                recorder.model(model, table.features)
                with recorder.timed():
                    store.save_files(parent.run_id, filter(None, [self.report]))
                baseline = {f"unconstrained_{name}": value for name, value in result.baseline.items()}
                baseline |= {f"lightgbm_{name}": value for name, value in result.yardstick.items()}
                summed_up = description(" ".join(result.model.missed_bounds_), recorder.constraints, result.figures)
                tags = {DESCRIPTION_TAG: summed_up, "mt_bench.notes": "\n".join(self.notes)[:5000]}
                recorder.finish(result.figures | baseline, tags)
                self.listener.say(invitation(store, parent.run_id))
                uri = recorder.model_uri
                uri = register_model(store, parent.run_id, uri, register) if register else uri
                return dataclasses.replace(result, run_id=parent.run_id, uri=uri)

    def _train(self, recorder: Recorder) -> dict[str, float]:
        with listening(self.listener):
            seconds = train(self.chosen.estimator, self._evaluator, recorder)
        summary.show_members(self.chosen.estimator, self.listener)
        return seconds

    def _parameters(self) -> dict[str, Any]:
        table, choice = self.table, self.chosen.choice
        effective = parameters_of(self.chosen.estimator) | self.chosen.parameters
        return {
            "data_digest": table.split.digest(),
            "target": table.origin.target,
            "problem": table.target.problem,
            "constraints": "; ".join(map(str, table.constraints)),
            "special": "; ".join(f"{name}={codes}" for name, codes in table.special.items()),
            **table.objective.parameters,
            **{role: columns for role, columns in vars(table.roles).items() if columns},
            "method": choice.label,
            "seed": self.seed,
            **{f"{choice.name}.{name}": value for name, value in effective.items()},
        }

    def _labelled(self) -> Any:
        self.table.label(model := copy.copy(self.chosen.estimator))  # the scores need the classes as in training
        return model

    def _compared(self, model: Any, seconds: dict[str, float]) -> tuple[Field, FitResult]:
        table, label, estimator = self.table, self.chosen.choice.label, self.chosen.estimator
        field = line_up(table, self.chosen, self.choose, self.seed, self._evaluator)
        summary.show_comparison(table, field, self.listener)
        for line in summary.claims(table, label, estimator if self._is_told else None):
            self.listener.say(line)
        figures, notes = seconds | field.own.figures, [*self.notes, *estimator.missed_bounds_]
        yardstick = field.yardstick.figures if field.yardstick else {}
        return field, FitResult(model, label, figures, field.baseline.figures, notes, yardstick=yardstick)

    def _write_report(self, model: Any, field: Field, stored: dict[str, str]) -> None:
        if self.report:
            parameters = {name: value for name, value in parameters_of(model).items() if value is not None}
            record = self.sources | stored | provenance.circumstances(self.table, parameters)
            gatherer = Gatherer(self.table, model, field, self._evaluator, self.seed, self._is_told)
            write_report(gatherer.evidence(self.notes, record), self.report)
            self.listener.say(f"Report: {self.report}")

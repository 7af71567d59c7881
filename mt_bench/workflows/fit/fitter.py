"""Training the chosen model, comparing it, and putting it and its report where they belong."""

import dataclasses
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mt_bench._utils.listener import Listener, listening
from mt_bench.bench.evaluation import FoldEvaluator, train
from mt_bench.bench.recording import Recorder, Setup, TableFacts, Unrecorded, parameters_of
from mt_bench.constraints import Constraint
from mt_bench.datasets.table_task import UserTable
from mt_bench.estimators.storage import save_model
from mt_bench.reporting.concerns import concerns, is_warning, outcome
from mt_bench.reporting.validation import write_report
from mt_bench.workflows.fit import final_model, provenance, shape_notes, summary
from mt_bench.workflows.fit.choosing import ChosenMethod
from mt_bench.workflows.fit.evidence import EvidenceGatherer
from mt_bench.workflows.fit.fairness_notes import calibration_lines
from mt_bench.workflows.fit.final_model import Models
from mt_bench.workflows.fit.rivals import compare

if TYPE_CHECKING:
    from mt_bench.tracking.recorder import PatientRecorder

_LONGEST_TAG = 5000  # characters


@dataclass(frozen=True)
class FitResult:
    """What `mt_bench.fit` returns.

    Parameters
    ----------
    model : estimator
        The fitted estimator, which has not seen the held-out rows unless `refit` was given. It answers in the table's
        own classes, and reads new rows as the table was read.
    method : str
        The name of its method.
    figures : dict
        Its scores on the held-out rows, such as "test_r2", its violations, such as "max_violation", and the seconds
        that training took.
    baseline : dict
        The scores and the violations of trees that were given no constraint.
    notes : list of str
        What was inferred about the table or looks wrong in it, any shape that the data contradict, a fair
        classifier's calibration, and any bound that the model misses.
    run_id : str, default=""
        The MLflow run, if the fit was tracked.
    uri : str, default=""
        The model's address in MLflow, if the fit was tracked.
    yardstick : dict, default={}
        The scores and the violations of monotone LightGBM. It is empty if that cannot take the shapes, or is the
        method itself.
    without_shapes : dict, default={}
        The scores and the violations of the same method under no shape but directions and orders. It is empty if no
        other shape was declared, or with `shape_cost=False`.
    shape_cost : dict, default={}
        The held-out "loss_with" and "loss_without" those shapes, their "ratio", and the "low" and "high" ends of its
        95% interval. It is empty if `without_shapes` is.
    contradicted : list of Constraint, default=[]
        The shapes whose cost is both clear and material. If it cannot be laid on any one, they are all listed.
    incumbent : dict, default={}
        The "ratio" of the model's held-out loss to the incumbent's, and the "low" and "high" ends of its 95% interval.
        The incumbent counts as it stands if it is on the target's scale, and otherwise as rescaled.
    concerns : list of str, default=[]
        The points that need a decision, as at the top of the report.

    Examples
    --------
    >>> import pandas as pd
    >>> import mt_bench
    >>> table = pd.DataFrame({"dose": [1, 2, 3, 4] * 25, "effect": [1.0, 3.0, 2.0, 4.5] * 25})
    >>> result = mt_bench.fit(table, "effect", increasing=["dose"], method="lightgbm")
    >>> result.method, result.figures["max_violation"]
    ('lightgbm', 0.0)
    >>> result.baseline["max_violation"] > 0.5  # free trees follow the fall from dose 2 to dose 3
    True
    """

    model: Any
    method: str
    figures: dict[str, float]
    baseline: dict[str, float]
    notes: list[str]
    run_id: str = ""
    uri: str = ""
    yardstick: dict[str, float] = dataclasses.field(default_factory=dict)
    without_shapes: dict[str, float] = dataclasses.field(default_factory=dict)
    shape_cost: dict[str, float] = dataclasses.field(default_factory=dict)
    contradicted: list[Constraint] = dataclasses.field(default_factory=list)
    incumbent: dict[str, float] = dataclasses.field(default_factory=dict)
    concerns: list[str] = dataclasses.field(default_factory=list)


@dataclass(kw_only=True)
class Fitter:
    """The steps of `fit` from training on. `sources` has the command and the digests of the files that were read."""

    table: UserTable
    chosen: ChosenMethod
    notes: list[str]
    listener: Listener
    model_path: Path | None
    report_path: Path | None
    sources: dict[str, str]
    measures_shapes: bool
    refits: bool

    def __post_init__(self) -> None:
        self._evaluator = FoldEvaluator(self.table.task, self.table.split, None, blind=False)

    def run(self) -> FitResult:
        """Train, save, compare and report."""
        models, seconds = self._train(Unrecorded())
        if self.model_path:
            save_model(models.final, self.model_path)
        return self._compare_and_report(models, seconds, self.model_path)

    def run_tracked(self, run_parameters: dict[str, Any], register: str | None) -> FitResult:
        """`run`, inside an MLflow run. The model reaches the disk before MLflow is asked to take it."""
        # MLflow takes a second to import, and a fit from Python may do without it.
        from mt_bench.tracking.describing import invitation
        from mt_bench.tracking.keeping import kept_on_disk
        from mt_bench.tracking.models import register_model
        from mt_bench.tracking.parent import parent_run
        from mt_bench.tracking.recorder import PatientRecorder
        from mt_bench.tracking.store import open_store

        store = open_store()
        table = self.table
        label = self.chosen.choice.label
        parameters = self._logged_parameters()
        with parent_run(store, "fit", run_parameters | parameters) as parent:
            run_id = parent.run_id
            logged_already = {name: parameters[name] for name in ("constraints", "method", "seed")}
            recorder = PatientRecorder(store, run_id, f"{label} {table.name}", logged_already)
            n_rows = len(table.split.X_train)
            facts = TableFacts.of(table.task, table.split, parameters["data_digest"])
            recorder.setup(Setup({}, table.constraints, facts, n_rows))
            self.listener.say(f"Training {label} as run {run_id} in {store.shown_uri}")
            models, seconds = self._train(recorder)

            # This saves the model: to `model_path` or, failing that, to a file that stays if MLflow fails.
            with kept_on_disk(models.final, self.model_path, run_id) as kept_at:
                saved_to = self.model_path if kept_at == self.model_path else None
                result = self._compare_and_report(models, seconds, saved_to, run_id)
                recorder.require_store()
                recorder.model(models.final, table.roles.inputs(table.split.X_train))
                with recorder.timed():
                    store.save_files(run_id, [self.report_path] if self.report_path else [])
                self._finish_run(recorder, result)
                self.listener.say(invitation(store, run_id))
                uri = recorder.model_uri
                if register:
                    uri = register_model(store, run_id, uri, register)
                return dataclasses.replace(result, run_id=run_id, uri=uri)

    def _train(self, recorder: Recorder) -> tuple[Models, dict[str, float]]:
        """The models, and the seconds that training the first took."""
        estimator = self.chosen.estimator
        with listening(self.listener), shape_notes.outliers_noted(self.table.constraints) as outlier_warnings:
            seconds = train(estimator, self._evaluator, recorder)
        summary.show_members(estimator, self.listener)
        self._note(outlier_warnings)
        scored = final_model.for_the_user(self.table, estimator)
        models = Models(scored, self._refit() if self.refits else scored)
        final_model.add_baseline(self.table, models)
        return models, seconds

    def _refit(self) -> Any:
        self.listener.say(
            f"Training again on all {len(self.table.features):,} rows. That model is the one that is kept, but the "
            "scores below are those of the first, which has not seen the held-out rows."
        )
        with listening(self.listener), shape_notes.outliers_noted(self.table.constraints):  # they were told of above
            model = final_model.refitted(self.table, self.chosen)
        warnings = [f"Warning: after the refit: {sentence}" for sentence in model.missed_bounds_]
        self._note([*warnings, *summary.budget_warnings(model, "the refitted model")])
        return model

    def _note(self, lines: list[str]) -> None:
        """Say them, and keep them for the report, the result and MLflow."""
        for line in lines:
            self.listener.say(line)
        self.notes += lines

    def _compare_and_report(
        self, models: Models, seconds: dict[str, float], saved_to: Path | None, run_id: str = ""
    ) -> FitResult:
        comparison = compare(
            self.table, self.chosen, self._evaluator, self.listener, measures_shapes=self.measures_shapes
        )
        cost = comparison.shape_cost
        summary.show_comparison(self.table, comparison, self.listener)
        self.notes += shape_notes.cost_warnings(cost)  # they are said among the points below
        calibration = calibration_lines(self.table, comparison.chosen.judged, self._evaluator)
        for line in (*calibration, *summary.claims(self.table, self.chosen)):
            if not is_warning(line):  # those follow among the points
                self.listener.say(line)
        gatherer = EvidenceGatherer(self.table, self.chosen, models, comparison, self._evaluator)
        findings = gatherer.findings(self.notes, with_plain_rivals=self.report_path is not None)
        points = concerns(findings)
        for line in (outcome(points), *(f"- {point}" for point in points)):
            self.listener.say(line)
        if saved_to:
            summary.show_saved(saved_to, self.listener)
        if self.report_path:
            write_report(gatherer.evidence(findings, self._provenance(models, saved_to, run_id)), self.report_path)
            self.listener.say(f"Report: {self.report_path}")
        incumbent = comparison.chosen.loss_over(comparison.incumbents[0]) if comparison.incumbents else None
        return FitResult(
            model=models.final,
            method=self.chosen.choice.label,
            figures=seconds | comparison.chosen.figures,
            baseline=comparison.baseline.figures,
            notes=[*self.notes, *calibration, *models.scored.missed_bounds_],
            yardstick=comparison.yardstick.figures if comparison.yardstick else {},
            without_shapes=cost.unshaped.figures if cost else {},
            shape_cost=cost.figures if cost else {},
            contradicted=cost.contradicted if cost else [],
            incumbent={"ratio": incumbent.value, "low": incumbent.low, "high": incumbent.high} if incumbent else {},
            concerns=points,
        )

    def _provenance(self, models: Models, saved_to: Path | None, run_id: str) -> dict[str, str]:
        record = self.sources | provenance.file_digests({"Model file": saved_to})
        if run_id:
            record["MLflow run"] = run_id
        parameters = {name: value for name, value in parameters_of(models.final).items() if value is not None}
        return record | provenance.circumstances(self.table, parameters)

    def _logged_parameters(self) -> dict[str, Any]:
        table = self.table
        choice = self.chosen.choice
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
            "refit": self.refits,
            "seed": self.chosen.request.seed,
            **{f"{choice.name}.{name}": value for name, value in effective.items()},
        }

    def _finish_run(self, recorder: "PatientRecorder", result: FitResult) -> None:
        from mt_bench.tracking.describing import description
        from mt_bench.tracking.store import DESCRIPTION_TAG

        metrics = dict(result.figures)
        metrics |= {f"unconstrained_{name}": value for name, value in result.baseline.items()}
        metrics |= {f"lightgbm_{name}": value for name, value in result.yardstick.items()}
        metrics |= {f"without_shapes_{name}": value for name, value in result.without_shapes.items()}
        metrics |= {f"shape_cost_{name}": value for name, value in result.shape_cost.items()}
        metrics |= {f"loss_over_incumbent_{name}": value for name, value in result.incumbent.items()}
        lead = " ".join([outcome(result.concerns), *result.concerns])
        if self.refits:
            lead = f"The logged model was refitted on all rows, and the figures are the first model's. {lead}"
        tags = {
            DESCRIPTION_TAG: description(lead, recorder.constraints, result.figures),
            "mt_bench.notes": "\n".join(self.notes)[:_LONGEST_TAG],
        }
        recorder.finish(metrics, tags)

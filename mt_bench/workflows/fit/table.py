"""Fitting a constrained model to a user's table."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from narwhals.stable.v2.typing import IntoFrame

from mt_bench._utils import file_kinds
from mt_bench._utils.docstrings import shares_parameters
from mt_bench._utils.files import require_output_file
from mt_bench._utils.listener import Listener, Silent
from mt_bench.constraints import Constraint
from mt_bench.datasets.table_spec import options_docstring
from mt_bench.datasets.table_task import UserTable, read_table
from mt_bench.errors import InputError, require_choice, require_number
from mt_bench.tables.inference import Supervised
from mt_bench.tables.options import ReadingOptions
from mt_bench.workflows.fit import provenance, summary
from mt_bench.workflows.fit.arguments import frame_and_source, setting_items, table_spec, with_curvatures_on_link
from mt_bench.workflows.fit.choosing import MethodRequest, choose_method
from mt_bench.workflows.fit.fitter import FitResult, Fitter

__all__ = ["FitResult", "fit"]


@shares_parameters(options_docstring())  # those from `problem` to `group` are declared in `TableSpec`
def fit(
    data: str | os.PathLike[str] | IntoFrame,
    target: str | None = None,
    *,
    increasing: Sequence[str] = (),
    decreasing: Sequence[str] = (),
    peak: Sequence[str] | Mapping[str, Any] = (),
    valley: Sequence[str] | Mapping[str, Any] = (),
    concave: Sequence[str] = (),
    convex: Sequence[str] = (),
    interactions: Sequence[Sequence[str]] | None = None,
    constraints: Sequence[Constraint] = (),
    method: str | None = None,
    settings: Mapping[str, Any] | Sequence[str] = (),
    profile: str = "standard",
    seed: int = 0,
    shape_cost: bool = True,
    refit: bool = False,
    problem: Supervised | None = None,
    positive: str | None = None,
    features: Sequence[str] = (),
    ignore: Sequence[str] = (),
    categorical: Sequence[str] = (),
    special: Any = None,
    objective: str | None = None,
    tweedie_power: float | None = None,
    quantiles: float | Sequence[float] | None = None,
    order: Sequence[Any] = (),
    weight: str | None = None,
    exposure: str | None = None,
    offset: str | None = None,
    incumbent: str | None = None,
    protected: Sequence[str] = (),
    favourable: Any = None,
    threshold: float | None = None,
    group: str | None = None,
    time: str | None = None,
    cutoff: Any = None,
    test_values: Sequence[Any] = (),
    test_size: float | None = None,
    reading: ReadingOptions | Mapping[str, Any] | None = None,
    save_to: str | os.PathLike[str] | None = None,
    report_to: str | os.PathLike[str] | None = None,
    track: bool = False,
    register: str | None = None,
    listener: Listener | None = None,
    command: str | None = None,
) -> FitResult:
    """Fit a constrained model to a table, and score it on held-out rows, as `mt-bench fit` does.

    Most arguments are that command's flags. With a task file, the constraints, the special codes and the marks for
    missing values add to the file's, and any other argument replaces its entry. Nothing is printed or written
    unless an argument asks for it.

    Parameters
    ----------
    data : path or table
        A CSV, TSV, xlsx or Parquet file, a task file, or a table of pandas, polars or Arrow.
    target : str, optional
        The column to predict. Only a task file makes it needless. A row without a target is unlabelled.
    increasing : list of str, default=()
        Columns in which the prediction may only rise.
    decreasing : list of str, default=()
        Columns in which the prediction may only fall.
    peak : list of str or dict, default=()
        Columns in which the prediction rises and then falls. The turning point is learnt, unless it is given as
        "hour=17" or {"hour": 17}.
    valley : list of str or dict, default=()
        Columns in which the prediction falls and then rises, in the same form.
    concave : list of str, default=()
        Columns in which the slope never rises. For classes it is the slope of the log-odds, and under a log link that
        of the logarithm. "age=18..65" or "age=..65" limits it to that range of the column.
    convex : list of str, default=()
        Columns in which the slope never falls, on the same scale and in the same form.
    interactions : list of list of str, optional
        Only the columns of one of these groups interact. An empty list makes the model additive.
    constraints : list of Constraint, default=()
        Any other constraints, such as `Bounded`, `Slope` or `DIDI`.
    method : str, optional
        A name from `mt-bench list`, or a plug-in. The default is "blend". For constraints that it refuses,
        "mt-adaptive" or "mt" takes its place only if no guarantee is lost. Otherwise the fit is refused.
    settings : dict or list of str, default=()
        The method's parameters. A dict maps "method.parameter" to a value. A list holds what `--set` takes:
        "method.parameter=value", or the path of a settings file that `tune` saved.
    profile : {"quick", "standard", "thesis"}, default="standard"
        The set of default parameters, as for `mt-bench run`.
    seed : int, default=0
        Seeds training, and never the split.
    shape_cost : bool, default=True
        Whether to fit the method again without the shapes beyond directions and orders, if there are any, and report
        what they cost. The model is the same either way.
    refit : bool, default=False
        Whether to train again on all rows, the held-out ones included, and to give, save and log that model. All
        scores are still those of the first model, which did not see the held-out rows.
    time : str, optional
        A column of numbers, dates or periods such as 2024-03 or 2024Q1. The latest rows are then held out, and the
        inner folds follow time too. It excludes `group`.
    cutoff : str or number, optional
        The first `time` that is held out. Write a date with the year first.
    test_values : list, default=()
        The values of `time` that are held out. They must be the latest.
    test_size : float, optional
        The share of the labelled rows, or of the groups, that is held out: at most 0.9, and 0.2 by default. A random
        split is stratified for classes.
    reading : dict or ReadingOptions, optional
        Settles what a file leaves ambiguous. The keys are `separator`, `encoding`, `sheet`, `header_row`,
        `footer_rows`, `summary_rows`, `decimal`, `dates`, `missing` and `not_missing`, as the command's flags.
    save_to : path, optional
        The file to save the model in. It may replace a model, but no other kind of file.
    report_to : path, optional
        The HTML file to write the report in.
    track : bool, default=False
        Whether to log the fit and its model to MLflow.
    register : str, optional
        Register the model in MLflow under this name, so that `models:/NAME/latest` finds it. It implies `track`.
    listener : Listener, optional
        Gets the messages, the tables and the progress that the command shows.
    command : str, optional
        What the report quotes as the way to repeat the fit. The default is this call.

    Returns
    -------
    FitResult
        The model, with its figures on the held-out rows and those of its rivals. Scores use at most 100,000 of those
        rows, and violations are probed around at most 1,000.

    Examples
    --------
    The effect falls from dose 2 to dose 3. The model may not, so it gives both about their mean.

    >>> import pandas as pd
    >>> import mt_bench
    >>> table = pd.DataFrame({"dose": [1, 2, 3, 4] * 50, "effect": [1.0, 3.5, 2.5, 5.0] * 50})
    >>> result = mt_bench.fit(table, "effect", increasing=["dose"], method="trees")
    >>> result.model.predict(table[:4]).round().tolist()
    [1.0, 3.0, 3.0, 5.0]
    """
    arguments = dict(locals())  # all of the above, by name
    listener = listener or Silent()
    model_path = Path(save_to) if save_to else None
    report_path = Path(report_to) if report_to else None
    require_number("--seed", seed, 0, 2**32 - 1, whole=True)
    require_choice("problem", problem, (None, "regression", "classification"))
    require_choice("shape_cost", shape_cost, (False, True))
    require_choice("refit", refit, (False, True))
    if register and not (register.isascii() and register.replace("-", "_").isidentifier()):
        raise InputError(f"--register takes a name of letters, digits, - and _, not {register!r}.")

    frame, source = frame_and_source(data)
    spec = table_spec(source, arguments)
    _require_safe_outputs(model_path, report_path, inputs=[source, spec.data])
    table = with_curvatures_on_link(read_table(spec, frame), arguments)
    if report_path:
        _require_favourable_class(table)

    task_file = source if source != spec.data else None
    request = MethodRequest(method, profile, seed, setting_items(settings), has_task_file=task_file is not None)
    chosen = choose_method(table, request)
    if chosen.note:
        listener.say(chosen.note)
    sources = {"Command": command or provenance.python_call(fit, arguments)}
    if report_path and frame is None:
        sources |= provenance.file_digests({"Data file": spec.data, "Task file": task_file})
    notes = summary.show_inferred(table, chosen.estimator, listener)

    fitter = Fitter(
        table=table,
        chosen=chosen,
        notes=notes,
        listener=listener,
        model_path=model_path,
        report_path=report_path,
        sources=sources,
        measures_shapes=shape_cost,
        refits=refit,
    )
    if track or register:
        return fitter.run_tracked({"data": spec.data, "profile": profile}, register)
    return fitter.run()


def _require_safe_outputs(model_path: Path | None, report_path: Path | None, inputs: list[Path]) -> None:
    if model_path:
        require_output_file(model_path, *inputs, kind=file_kinds.MODEL)
    if report_path:
        require_output_file(report_path, *inputs, kind=file_kinds.PAGE)
    if model_path and report_path and model_path.resolve() == report_path.resolve():
        raise InputError(f"The report would overwrite the model {model_path}. Choose another name for one of them.")


def _require_favourable_class(table: UserTable) -> None:
    if table.roles.protected and table.target.classes and table.favourable is None:
        classes = ", ".join(map(str, table.target.classes[:10]))
        raise InputError(
            f"The report's fairness table needs the class that a person hopes for. Give --favourable one of: {classes}."
        )

"""Complete `Params`: the options that were given, with the defaults of the preset, the task and the table."""

from collections.abc import Iterable, Mapping
from typing import Any, cast

from bigtree.lists.keys import Codec
from bigtree.lists.survey import FEW_CATEGORIES
from bigtree.options import checked, choice, names_in, options_of
from bigtree.params import Params, default_of
from bigtree.pruning import method_settings
from bigtree.training.settings.conflicts import refuse_conflicts
from bigtree.training.settings.presets import PRESETS, is_boosting, is_forest, preset_of
from bigtree.training.settings.problems import all_keys, bootstrap_of
from bigtree.training.settings.weights import checked_class_weight
from bigtree.tree.boosting import LOSSES
from bigtree.tree.criteria import CRITERIA, FEW_CLASSES
from bigtree.tree.model import Model
from bigtree.tree.target import Target

TASKS = ["classification", "regression"]
_ALIASES = {"mse": "squared_error", "mae": "absolute_error", "log_loss": "entropy"}
_LOSS_OPTIONS = {"tweedie_power": "tweedie", "quantile": "quantile"}
_UNSTOPPED_ROUNDS = 100
_UPLIFT_PATIENCE = 3
_MOST_LEAVES, _REGRESSION_COLUMNS = 2**16, 0.5  # by default, in a tree of a forest
_MOST_NUMBERS = 2**21  # in all its leaves, each of which has one for every class


def make_params(given: Mapping[str, Any], command: str = "train") -> Params:
    """Return the learning options among checked ones, with the preset's defaults for the rest."""
    preset = PRESETS[choice("algorithm", given.get("algorithm", default_of("algorithm")), PRESETS)]
    values = preset.defaults | {name: given[name] for name in options_of(Params) if name in given}
    if "criterion" in given:
        criterion = choice("criterion", given["criterion"], [*CRITERIA, *_ALIASES])
        values["criterion"] = _ALIASES.get(criterion, criterion)
    if "class_weight" in given:
        values["class_weight"] = checked_class_weight(given["class_weight"]) or None
    values |= {name: sorted(set(names_in(values[name]))) or None for name in ("increasing", "decreasing")}
    if values["algorithm"] == "boosting":
        values |= _boosting_defaults(values, given.get("early_stopping", "trees" not in given))
    elif "trees" in given:  # The least size of a leaf then depends on the table.
        values |= {"min_samples_leaf": given.get("min_samples_leaf"), "bootstrap": values["bootstrap"] and None}
    method = "mdl" if "treatment" in given else "none" if "trees" in given else preset.prune
    params = cast(Params, values | method_settings(given, method))
    if "treatment" in given and params["prune"] == "mdl":
        params["patience"] = given.get("patience", _UPLIFT_PATIENCE)
    if "start_from" in given and params["subtree_raising"]:
        params["subtree_raising"] = given.get("subtree_raising", False)
    named = given.keys() & {"validation", "validation_filter", "start_from", "order_by"}
    refuse_conflicts(params, command=command, **dict.fromkeys(named, True))
    return params


def _boosting_defaults(values: Mapping[str, Any], stops: bool) -> dict[str, Any]:
    """Return boosting's own defaults. A loss's own option chooses that loss, and so does its criterion."""
    implied = [loss for option, loss in _LOSS_OPTIONS.items() if values[option]]
    implied += [name for name, loss in LOSSES.items() if loss.criterion == values["criterion"]]
    loss = choice("loss", values["loss"], LOSSES) if values["loss"] is not None else next(iter(implied), None)
    options = ["learning_rate", *["tweedie_power"] * (loss == "tweedie")]
    return {name: values[name] or default_of(name) for name in options} | {
        "loss": loss,
        "quantile": values["quantile"] or ([0.5] if loss == "quantile" else None),
        "criterion": None if loss and values["criterion"] == LOSSES[loss].criterion else values["criterion"],
        "trees": values["trees"] or (None if stops else _UNSTOPPED_ROUNDS),
        "early_stopping": stops,
    }


def for_task(params: Params, regression: bool, targets: int) -> Params:
    """Return the params with the task's criterion and smoothing. What does not suit the task is refused."""
    if params["treatment"]:  # It counts among the targets.
        refuse_conflicts(params, targets=targets - 1)
        return params | {"criterion": "uplift"}
    refuse_conflicts(params, task=TASKS[regression], targets=targets)
    criterion = params["criterion"] or ("squared_error" if regression else preset_of(params).criterion)
    if is_boosting(params):
        return params | {"criterion": criterion, "loss": params["loss"] or ("squared" if regression else "log")}
    usual_smoothing = 0.0 if params["trees"] else default_of("smoothing")  # A forest's mean smooths enough.
    smoothing = usual_smoothing if params["smoothing"] is None else params["smoothing"]
    return params | {"criterion": criterion, "smoothing": None if regression else smoothing}


def for_table(params: Params, targets: list[Target], codecs: Iterable[Codec], rows: int) -> Params:
    """Return the params with all remaining defaults, for a table of so many rows whose features have these codecs.

    Gini's best subset among many classes splits off a single class, so that the tree needs a level for each, and other
    columns scatter the rows meanwhile. Entropy's halves the classes.
    """
    regression = targets[0].classes is None or bool(params["treatment"])
    classes = 1 if regression else max(target.width for target in targets)
    refuse_conflicts(params, classes=classes)
    has_many_values = any(len(all_keys(codec)) > FEW_CATEGORIES for codec in codecs)
    if not params["criterion"] and preset_of(params).pools and classes > FEW_CLASSES and has_many_values:
        params = params | {"criterion": "entropy"}
    if is_forest(params):
        leaves = max(1, min(_MOST_LEAVES, _MOST_NUMBERS // (len(targets) * classes)))
        # An effect mostly follows few columns, and pruning would remove the splits that come before they are drawn.
        columns = 1.0 if params["treatment"] else _REGRESSION_COLUMNS if regression else "sqrt"
        params = params | {
            "min_samples_leaf": params["min_samples_leaf"] or -(-bootstrap_of(params, rows).expected_rows // leaves),
            "max_features": params["max_features"] or columns,
        }
    return for_task(params, regression, len(targets))


def for_model(model: Model, names: Iterable[str], **options: Any) -> Params:
    """Return the complete params of an unpruned tree like a trained one: some of its settings, and other options."""
    kept = checked({name: model.settings.get(name) for name in names}, Params)
    return for_task(make_params(kept | {"prune": "none"} | options), model.is_regression, len(model.targets))

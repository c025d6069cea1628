"""The table of what does not go together: options, the task, the targets and the command.

A run is checked whenever more is known of it, so each mistake shows as early as it can. To refuse another combination,
add a row to `CONFLICTS`. A test keeps `docs/reference/option-conflicts.md` equal to the table.
"""

from collections import defaultdict
from collections.abc import Callable
from typing import Any, NamedTuple

from bigtree.errors import BigtreeError
from bigtree.options import flag
from bigtree.params import Params
from bigtree.pruning import ANY_TREE, METHODS, ONE_CLASS_TARGET, OWNERS
from bigtree.training.settings.presets import chooses_alpha, is_boosting, is_forest, needs_held_out_rows, preset_of
from bigtree.training.settings.weights import may_weigh_last
from bigtree.tree.criteria import CRITERIA


class Condition(NamedTuple):
    """Something that may hold of a run.

    Attributes:
        text: How the docs name it.
        holds: Tests a dict of the params and the facts that `refuse_conflicts` was given. Any other key has None.
    """

    text: str
    holds: Callable[[Any], object]


def _given(name: str) -> Condition:
    return Condition(f"`{flag(name)}`", lambda run: run[name] is not None)


def _on(name: str) -> Condition:
    return Condition(f"`{flag(name)}`", lambda run: run[name])


def _off(name: str) -> Condition:
    return Condition(f"`{flag('no_' + name)}`", lambda run: run[name] is False)


def _set_to(name: str, value: str) -> Condition:
    return Condition(f"`{flag(name)} {value}`", lambda run: run[name] == value)


def _pruning_by(methods: list[str]) -> Condition:
    return Condition(f"pruning by {', '.join(methods)}", lambda run: run["prune"] in methods)


def _other_methods(option: str, way_out: str) -> dict[Condition, str]:
    method = OWNERS[option]
    others = Condition(f"pruning by anything but {method}", lambda run: run["prune"] != method)
    return {others: f"{flag(option)} is for pruning by {method}, not by {{prune}}; {way_out}."}


def _criterion_for(task: str) -> Condition:
    names = [name for name, criterion in CRITERIA.items() if criterion.is_regression == (task == "regression")]
    return Condition(f"a `--criterion` for {task}", lambda run: run["criterion"] in names)


def _changed(name: str) -> Condition:
    return Condition(f"`{flag(name)}`", lambda run: run[name] != preset_of(run).defaults[name])


def _only_for(task: str, option: str) -> str:
    return f"{flag(option)} {{{option}}} is for {task}, and the task is {{task}}; leave it out, or pass --task {task}."


_FOREST, _BOOSTING = Condition("a forest", is_forest), _set_to("algorithm", "boosting")
_NOT_BOOSTING = Condition("anything but boosting", lambda run: not is_boosting(run))
_RAISING, _UNWEIGHTED = _on("subtree_raising"), _off("weighted_splits")
_C45, _REDUCED_ERROR = _set_to("algorithm", "c45"), _pruning_by(["reduced-error"])
_BOOTSTRAP = Condition("`--bootstrap` or `--no-bootstrap`", _given("bootstrap").holds)
_LEAF_PURITY = Condition("`--leaf-purity`", lambda run: run["leaf_purity"] < 1)
_COUNT_IS_WEIGHT = Condition("the same column as `--weight`", lambda run: run["count"] == run["weight"])
_ONE_TREE = Condition("a single tree", lambda run: not (run["trees"] or is_boosting(run)))
_MULTIWAY = Condition("`--algorithm` id3, c45 or cls", lambda run: preset_of(run).multiway)
_RANDOM_SPLITS, _MEDIANS = _set_to("splitter", "random"), _set_to("criterion", "absolute_error")
_MONOTONIC = Condition("`--increasing` or `--decreasing`", lambda run: run["increasing"] or run["decreasing"])
_BOTH_DIRECTIONS = Condition(
    "both for one column", lambda run: min({*(run["increasing"] or ())} & {*(run["decreasing"] or ())}, default=None)
)
_VALIDATION = Condition(
    "`--validation` or `--validation-filter`", lambda run: run["validation"] or run["validation_filter"]
)
_OPEN_ALPHA = Condition("pruning by cost-complexity without `--ccp-alpha`", chooses_alpha)
_NO_HELD_OUT = Condition(
    "a run with neither `--early-stopping` nor pruning by reduced-error", lambda run: not needs_held_out_rows(run)
)
_NO_LATE_WEIGHTS = Condition(
    "anything but a sliq tree of one target, with `--weight`, pruning by mdl and no limit on weight or gain",
    lambda run: not (run["weight"] and may_weigh_last(run, run["targets"] or 1)),
)
_REGRESSION = Condition("regression", lambda run: run["task"] == "regression")
_CLASSIFICATION = Condition("classification", lambda run: run["task"] == "classification")
_TARGETS = Condition("several targets", lambda run: (run["targets"] or 1) > 1)
_MANY_CLASSES = Condition("three or more classes", lambda run: (run["classes"] or 0) > 2)
_REGRESSION_LOSS = Condition("a `--loss` for regression", lambda run: run["loss"] not in (None, "log"))
_OTHER_CRITERION = Condition("a `--criterion` that is not its loss's", lambda run: run["command"] and run["criterion"])
_NOT_TWEEDIE = Condition("any `--loss` but tweedie", lambda run: run["loss"] != "tweedie")
_OTHER_LOSS = Condition("any `--loss` but quantile", lambda run: run["loss"] not in (None, "quantile"))
_BOOSTED_QUANTILES = Condition("boosting, if it is repeated", lambda run: is_boosting(run) and len(run["quantile"]) > 1)
_NO_TREATMENT = Condition("a run without `--treatment`", lambda run: run["treatment"] is None)
_NOT_UPLIFT = Condition("any `--criterion` but uplift", lambda run: run["criterion"] not in (None, "uplift"))
_FOREST_LEAVES = Condition("`--max-leaf-nodes` in a forest", lambda run: run["trees"] and run["max_leaf_nodes"])
_PRUNE_BY_METHOD = Condition("`prune` by a method", lambda run: run["command"] == "prune" and run["prune"] != "none")
_PRUNING = Condition("pruning", lambda run: run["prune"] != "none")
_TOO_DEEP = Condition("a `--max-depth` above 15", lambda run: (run["max_depth"] or 0) > 15)
_CV = Condition("`cv`", lambda run: run["command"] == "cv")
_PRUNE_WITH_DATA = Condition("`prune --data`", lambda run: run["command"] == "prune" and run["data"])
_PRUNE_WITHOUT_DATA = Condition("`prune` without `--data`", lambda run: run["command"] == "prune" and not run["data"])
_READS_NO_ROWS = Condition(
    "pruning that reads no rows", lambda run: not (METHODS[run["prune"]].rows or chooses_alpha(run))
)

_FOR_ANY_TREE = [name for name, method in METHODS.items() if method.suits == ANY_TREE]
_FOR_CLASSES = [name for name in METHODS if name not in _FOR_ANY_TREE]
_FOR_ONE_TARGET = [name for name, method in METHODS.items() if method.suits == ONE_CLASS_TARGET]
_READING_ROWS = [name for name, method in METHODS.items() if method.rows]

_NOT_IN_BOOSTING = "max_leaf_nodes min_weight_fraction_leaf min_impurity_decrease min_gain leaf_purity patience"
_NOT_IN_BOOSTING += " splitter smoothing bootstrap"
_NOT_IN_UPLIFT = "quantile class_weight smoothing min_impurity_decrease min_gain leaf_purity early_stopping increasing"
_NOT_IN_UPLIFT += " decreasing mdl_error_cost"
_NOT_FOR_EFFECTS = [name for name in METHODS if name not in ("none", "mdl")]

_NEEDS_FOREST = "--max-samples and --no-bootstrap are for a forest; add --trees, or use --sample."
_JUDGES_TREES = (
    "would judge each tree of a forest on rows by itself; for smaller trees, give --min-samples-leaf, --max-depth or "
    "--ccp-alpha."
)
_NO_FRACTION = (
    "--validation-fraction holds out rows for --early-stopping or pruning by reduced-error, where there is no "
    "--validation; for a score, use --test-fraction."
)
_ONE_STRENGTH = "--prune-folds, --validation and --ccp-alpha each decide the strength; give only one."
_OTHER_METHODS = f"choose from {', '.join(_FOR_ANY_TREE)}."
_ONE_OF_CLASSES = "--positive is for one target of classes; leave it out."
_ONE_DIRECTION = "--increasing and --decreasing are for one target of numbers or of two classes; leave them out."

# For a condition, those that it does not go with, each with the message if both hold. A message's fields are the run's
# keys, and `found` is what the inner condition returned. The first conflict that applies is reported.
CONFLICTS: dict[Condition, dict[Condition, str]] = {
    _NO_TREATMENT: {
        _given("control"): "--control names an arm of an experiment; add --treatment COLUMN.",
        _set_to("criterion", "uplift"): "--criterion uplift is for an experiment; add --treatment COLUMN.",
    },
    _given("treatment"): {
        _PRUNE_BY_METHOD: "An uplift tree was pruned on rows that it does not keep; give only --max-leaf-nodes.",
        _changed("algorithm"): "--treatment grows a sliq tree, or a forest with --trees; leave out --algorithm.",
        _NOT_UPLIFT: "--treatment splits by the effect, and not by {criterion}; leave out --criterion.",
        _pruning_by(_NOT_FOR_EFFECTS): "Pruning by {prune} does not work for effects; choose from none, mdl.",
        **{_changed(name): f"{flag(name)} is not for --treatment; leave it out." for name in _NOT_IN_UPLIFT.split()},
        _given("start_from"): "--start-from is not for --treatment; leave it out.",
        _given("group"): "The rows of a --group are not independent, as --treatment needs; give one row for each.",
        _FOREST_LEAVES: "--max-leaf-nodes is not for an uplift forest; give --max-depth or --min-samples-leaf.",
        _TARGETS: "--treatment is for one target; train a model for each.",
    },
    _BOOSTING: {
        **{_changed(name): f"{flag(name)} is not for boosting; leave it out." for name in _NOT_IN_BOOSTING.split()},
        _given("start_from"): "--start-from grows one tree; to add rounds, train again with the same --work-dir.",
        _OTHER_CRITERION: "Boosting lowers a --loss, and --criterion {criterion} is not that; leave it out.",
        _PRUNING: "Boosted trees are not pruned by {prune}; for a smaller model, give --trees or --max-depth.",
        _TOO_DEEP: "Boosted trees have a depth of at most 15; lower --max-depth.",
        _TARGETS: "Boosting is for one target; train a model for each.",
    },
    _NOT_BOOSTING: {
        _given(name): f"{flag(name)} is for boosting; add --algorithm boosting."
        for name in ("loss", "learning_rate", "tweedie_power")
    },
    _given("tweedie_power"): {
        _NOT_TWEEDIE: "--tweedie-power is for --loss tweedie, not {loss}; leave one of them out."
    },
    _given("quantile"): {
        _OTHER_LOSS: "--quantile is for --loss quantile, not {loss}; leave one of them out.",
        _BOOSTED_QUANTILES: "Boosting predicts one --quantile; train a model for each, or a forest with --trees.",
        _CLASSIFICATION: "--quantile is for a target of numbers, and the task is {task}; leave it out.",
        _TARGETS: "--quantile is for one target; train a model for each.",
    },
    _on("order_by"): {_given("group"): "--order-by and --group each decide the folds; give only one."},
    _off("subtree_raising"): _other_methods("subtree_raising", "leave it out, or give --prune pessimistic"),
    **{_given(option): _other_methods(option, "leave one of them out") for option in OWNERS},
    _given("start_from"): {
        _FOREST: "--start-from grows one tree, and --trees a forest; give only one.",
        _C45: "--start-from sends each row to one leaf, and c45 shares rows; choose another --algorithm.",
        _UNWEIGHTED: "--start-from measures its splits with the weights; leave out --no-weighted-splits.",
        _RAISING: "--subtree-raising would remove splits that --start-from keeps; leave it out.",
    },
    _ONE_TREE: {_given("max_samples"): _NEEDS_FOREST, _BOOTSTRAP: _NEEDS_FOREST},
    _off("bootstrap"): {
        _given("max_samples"): "--max-samples sizes a bootstrap, and --no-bootstrap draws none; give only one."
    },
    _FOREST: {
        _MULTIWAY: "A forest has binary splits, and {algorithm} does not; choose sliq or cart.",
        _on("early_stopping"): "--early-stopping " + _JUDGES_TREES,
        _pruning_by(_READING_ROWS): "Pruning by {prune} " + _JUDGES_TREES,
        _OPEN_ALPHA: "Pruning by {prune} " + _JUDGES_TREES,
    },
    _MONOTONIC: {
        _BOTH_DIRECTIONS: "{found!r} is both --increasing and --decreasing; to leave it out, use --ignore.",
        _RANDOM_SPLITS: "--increasing and --decreasing need the best allowed split; leave out --splitter random.",
        _MEDIANS: "A monotonic constraint does not work with absolute_error; choose squared_error or poisson.",
        _TARGETS: _ONE_DIRECTION,
        _MANY_CLASSES: _ONE_DIRECTION,
    },
    _given("positive"): {_REGRESSION: _ONE_OF_CLASSES, _TARGETS: _ONE_OF_CLASSES},
    _given("max_categories"): {
        _MULTIWAY: "{algorithm} lists every category, whatever --max-categories; choose sliq or cart.",
        _MEDIANS: "--max-categories does not work with absolute_error; choose squared_error or poisson.",
    },
    _RANDOM_SPLITS: {
        _MULTIWAY: "--splitter random makes binary splits, and {algorithm} does not; choose sliq or cart."
    },
    _on("count"): {
        _COUNT_IS_WEIGHT: "{count!r} is both --count and --weight; give only one.",
        _given("sample"): "--sample would draw all copies of a row or none; leave it out, or --count.",
        _RAISING: "Subtree raising does not work with --count; give that column as --weight.",
        _MEDIANS: "absolute_error does not work with --count; give that column as --weight.",
    },
    _UNWEIGHTED: {
        _NO_LATE_WEIGHTS: "--no-weighted-splits is for a sliq tree of one target, with --weight, pruning by mdl and no "
        "limit that refers to weight or gain; leave it out."
    },
    _given("validation_filter"): {
        _given("validation"): "--validation and --validation-filter each say which rows to hold out; give only one."
    },
    _given("validation_fraction"): {_VALIDATION: _NO_FRACTION, _NO_HELD_OUT: _NO_FRACTION},
    _given("prune_folds"): {_VALIDATION: _ONE_STRENGTH, _given("ccp_alpha"): _ONE_STRENGTH},
    _REGRESSION: {
        _MULTIWAY: _only_for("classification", "algorithm"),
        _on("class_weight"): _only_for("classification", "class_weight"),
        _LEAF_PURITY: _only_for("classification", "leaf_purity"),
        _on("smoothing"): _only_for("classification", "smoothing"),
        _given("mdl_error_cost"): _only_for("classification", "mdl_error_cost"),
        _set_to("loss", "log"): _only_for("classification", "loss"),
        _criterion_for("classification"): _only_for("classification", "criterion"),
        _pruning_by(_FOR_CLASSES): "Pruning by {prune} does not work for regression; " + _OTHER_METHODS,
    },
    _CLASSIFICATION: {
        _criterion_for("regression"): _only_for("regression", "criterion"),
        _REGRESSION_LOSS: _only_for("regression", "loss"),
    },
    _TARGETS: {_pruning_by(_FOR_ONE_TARGET): "Pruning by {prune} does not work for several targets; " + _OTHER_METHODS},
    _CV: {_given("test_fraction"): "Cross-validation holds out each fold in turn; leave out --test-fraction."},
    _PRUNE_WITHOUT_DATA: {
        _OPEN_ALPHA: "Pruning by cost-complexity needs --ccp-alpha, or rows that the tree has not seen in --data.",
        _REDUCED_ERROR: "Pruning by reduced-error needs rows that the tree has not seen; name them with --data.",
    },
    _PRUNE_WITH_DATA: {
        _READS_NO_ROWS: "--data is for pruning by reduced-error or pessimistic, or to choose --ccp-alpha; leave it out."
    },
}


def refuse_conflicts(params: Params, **facts: Any) -> None:
    """Raise the error of the first conflict among the params and what is known of their run.

    The facts are the `command`, the `task`, the numbers of `targets` and of `classes`, and a True for each option that
    names rows or a tree: `validation`, `validation_filter`, `start_from`, `order_by` and `data`.
    """
    run = defaultdict[str, Any](lambda: None, {**params, **facts})
    for condition, conflicts in CONFLICTS.items():
        for other, message in conflicts.items() if condition.holds(run) else ():
            if found := other.holds(run):
                raise BigtreeError(message.format(**run, found=found))

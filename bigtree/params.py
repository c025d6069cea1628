"""Every option, declared once. The command line, `bigtree.train` and the estimators all follow from these groups.

To add a learning option, add an entry to a group of `Params`, and read `params["its_name"]` where it applies.
This module imports no heavy library, so that `bigtree --help` is quick.
"""

import os
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, TypedDict

from bigtree.options import COLUMN, FRACTION, NON_NEGATIVE, SWITCH, Names, Option, Values, count, options_of

MOST_SMOOTHING = 10**9
FOLDS = count(2, 10_000)

# These are spelled out, since importing their tables would slow the help down. A test keeps them complete.
_ALGORITHMS = "sliq, cart, id3, c45, cls or boosting"
_LOSSES = "log, squared, poisson, gamma, tweedie or quantile"
_CRITERIA = "gini, entropy, gain_ratio, error, squared_error, friedman_mse, absolute_error, poisson or uplift"
_METHODS = "none, mdl, mdl-full, mdl-partial, mdl-hybrid, cost-complexity, pessimistic, reduced-error or chi-square"
_DIALECTS = "duckdb, sqlite, postgresql, spark, trino, snowflake, snowflake-quoted or bigquery"

_UP_TO_ALL = Values("a share above 0 and up to 1", reals=lambda x: 0 < x <= 1)
# As in scikit-learn, all of the rows is a minimum that a split can meet, but a leaf cannot.
_SPLIT_ROWS = Values("a whole number of at least 2, or a fraction", count(2).integers, _UP_TO_ALL.reals)
_LEAF_ROWS = Values("a whole number of at least 1, or a fraction below 1", count(1).integers, FRACTION.reals)
_SAMPLE_ROWS = Values("a number of rows, or a fraction", count(1).integers, _UP_TO_ALL.reals)
_FEATURES = Values("a count, a fraction, sqrt or log2", count(1).integers, _UP_TO_ALL.reals, ("sqrt", "log2"))
_UP_TO_HALF = Values("a fraction from 0 to 0.5", reals=lambda x: 0 <= x <= 0.5)
_CONFIDENCE = Values("a fraction above 0 and up to 0.5", reals=lambda x: 1e-12 < x <= 0.5)
_PROBABILITY = Values("a probability from 0 to 1", reals=lambda x: 0 <= x <= 1)
_SMOOTHING = Values(f"a number of rows from 0 to {MOST_SMOOTHING:,}", reals=lambda x: 0 <= x <= MOST_SMOOTHING)
_STRENGTH = Values("a number from 0 to 1,000,000", reals=lambda x: 0 <= x <= 10**6)
_POWER = Values("a number between 1 and 2", reals=lambda x: 1.001 <= x <= 1.999)
_SPLITTER = Values("best or random", words=("best", "random"))
_DECIMAL_MARK = Values("a point or a comma", words=(".", ","))


class TreeOptions(TypedDict, total=False):
    """What kind of tree is grown."""

    algorithm: Annotated[str, Option(f"A preset: {_ALGORITHMS}.", "NAME", default="sliq")]
    criterion: Annotated[str, Option(f"What a split improves: {_CRITERIA}.", "NAME", otherwise="the preset's")]
    class_weight: Annotated[
        str | Mapping[Any, float] | Sequence[Mapping[Any, float]] | None,
        Option("With balanced, all classes have the same weight. Python also takes a dict of weights.", "balanced"),
    ]
    smoothing: Annotated[
        float | None,
        Option(
            "Pull a node's probabilities towards its parent's by so many rows.",
            "M",
            _SMOOTHING,
            8.0,
            conditional=True,
            otherwise="the pilot's choice, or 8",
        ),
    ]
    random_state: Annotated[
        int, Option("Seeds all that is drawn.", "N", count(0), 0, otherwise="0", flags=("--random-state", "--seed"))
    ]


class GrowthOptions(TypedDict, total=False):
    """When a node is split, and which splits are tried."""

    max_depth: Annotated[
        int | None, Option("Most splits from the root to a leaf.", "N", count(1), otherwise="none; 8 in boosting")
    ]
    max_leaf_nodes: Annotated[int | None, Option("Grow best-first, up to so many leaves.", "N", count(2))]
    min_samples_split: Annotated[float, Option("Fewest rows in a node to split, or a fraction.", "N", _SPLIT_ROWS, 2)]
    min_samples_leaf: Annotated[
        float,
        Option(
            "Fewest rows in a leaf, or a fraction.", "N", _LEAF_ROWS, otherwise="the pilot's choice, or the preset's"
        ),
    ]
    min_weight_fraction_leaf: Annotated[float, Option("Least share of all weight in a leaf.", "X", _UP_TO_HALF, 0.0)]
    min_impurity_decrease: Annotated[
        float, Option("Least drop in a node's impurity, times its share of all weight.", "X", NON_NEGATIVE, 0.0)
    ]
    min_gain: Annotated[float, Option("Least drop in a node's impurity.", "X", NON_NEGATIVE, otherwise="the preset's")]
    leaf_purity: Annotated[float, Option("Split no node whose commonest class has this share.", "X", _UP_TO_ALL, 1.0)]
    patience: Annotated[
        int,
        Option(
            "Stop growing below so many splits in a row that do not pay by themselves. 0 never stops.",
            "N",
            count(0),
            otherwise="the pilot's choice, or 0",
        ),
    ]
    early_stopping: Annotated[
        bool, Option("Split, or add rounds, only if held-out rows gain by it.", values=SWITCH, default=False)
    ]
    max_features: Annotated[
        float | str | None, Option("Columns drawn for each node: a count, a fraction, sqrt or log2.", "N", _FEATURES)
    ]
    splitter: Annotated[str, Option("best, or random for one random split of each column.", "NAME", _SPLITTER, "best")]
    max_categories: Annotated[int | None, Option("Most categories that a split lists.", "N", count(1, 1000))]


class ConstraintOptions(TypedDict, total=False):
    """How the prediction must follow some columns."""

    increasing: Annotated[Names, Option("The prediction never falls as this column rises.", "COLUMN", repeated=True)]
    decreasing: Annotated[Names, Option("The prediction never rises as this column does.", "COLUMN", repeated=True)]
    positive: Annotated[
        Any, Option("The class of interest, whose probability is constrained.", "CLASS", otherwise="true, 1 or yes")
    ]


class ForestOptions(TypedDict, total=False):
    """How many trees are grown, and on which rows."""

    trees: Annotated[
        int | None,
        Option("Grow a random forest of so many trees, or boost for so many rounds.", "N", count(1, 100_000)),
    ]
    bootstrap: Annotated[
        bool | None,
        Option("Whether each tree of a forest draws its rows.", values=SWITCH, default=True, conditional=True),
    ]
    max_samples: Annotated[
        float | None,
        Option(
            "Rows drawn for each tree, or a fraction.",
            "N",
            _SAMPLE_ROWS,
            otherwise="all, up to some millions in boosting",
        ),
    ]


class BoostingOptions(TypedDict, total=False):
    """What boosting lowers, and how fast."""

    learning_rate: Annotated[
        float | None, Option("Multiplies the values of each boosted tree.", "X", _UP_TO_ALL, 0.1, conditional=True)
    ]
    loss: Annotated[str | None, Option(f"What boosting lowers: {_LOSSES}.", "NAME", otherwise="log, or squared")]
    tweedie_power: Annotated[
        float | None,
        Option("That of the tweedie loss, from poisson's 1 to gamma's 2.", "X", _POWER, 1.5, conditional=True),
    ]


class QuantileOptions(TypedDict, total=False):
    """What is predicted besides the mean."""

    quantile: Annotated[
        float | Sequence[float] | None,
        Option("Also predict this quantile of the target. Boosting predicts only it.", "P", FRACTION, repeated=True),
    ]


class UpliftOptions(TypedDict, total=False):
    """Which rows of a randomised experiment were treated."""

    treatment: Annotated[
        str | None, Option("Predict the effect on the target of the treatment in this column.", "COLUMN", COLUMN)
    ]
    control: Annotated[Any, Option("The arm that was not treated.", "VALUE", otherwise="false, 0 or control")]


class StrengthOptions(TypedDict, total=False):
    """How much each pruning method prunes. Giving one of these also chooses its method."""

    mdl_strength: Annotated[
        float | None,
        Option(
            "Multiplies the cost of a split in pruning by mdl.", "X", _STRENGTH, otherwise="the pilot's choice, or 1"
        ),
    ]
    mdl_error_cost: Annotated[
        float | None,
        Option(
            "Pruning by mdl also keeps splits that correct more than so many rows each.",
            "X",
            _STRENGTH,
            otherwise="the pilot's choice, or none",
        ),
    ]
    ccp_alpha: Annotated[
        float | None,
        Option("The cost of a leaf in pruning by cost-complexity.", "X", NON_NEGATIVE, otherwise="chosen by the data"),
    ]
    confidence: Annotated[
        float | None, Option("For pessimistic pruning; lower prunes more.", "X", _CONFIDENCE, 0.25, conditional=True)
    ]
    significance: Annotated[
        float | None, Option("For pruning by chi-square; lower prunes more.", "X", FRACTION, 0.05, conditional=True)
    ]


class PruningOptions(StrengthOptions, total=False):
    """How a tree is pruned once it has grown."""

    prune: Annotated[str, Option(f"The pruning method: {_METHODS}.", "NAME", otherwise="the preset's; mdl in sliq")]
    prune_folds: Annotated[int | None, Option("Folds that choose --ccp-alpha.", "N", FOLDS, otherwise="up to 10")]
    subtree_raising: Annotated[
        bool | None,
        Option("Whether pessimistic pruning raises subtrees.", values=SWITCH, default=True, conditional=True),
    ]
    validation_fraction: Annotated[
        float | None,
        Option(
            "Without --validation, the share held out to stop or prune by.",
            "X",
            FRACTION,
            0.25,
            conditional=True,
            otherwise="0.25; 0.15 in boosting",
        ),
    ]


class RowOptions(TypedDict, total=False):
    """Which rows are learned from, and how much each counts."""

    weight: Annotated[str | None, Option("The column that says how much each row matters.", "COLUMN", COLUMN)]
    count: Annotated[str | None, Option("The column that says for how many rows each row stands.", "COLUMN", COLUMN)]
    weighted_splits: Annotated[
        bool | None,
        Option(
            "Whether --weight has a say in the splits, and not only in the leaves.",
            values=SWITCH,
            otherwise="the pilot's choice",
            flags=("--weighted-splits/--no-weighted-splits",),
        ),
    ]
    group: Annotated[
        str | None, Option("Hold out together the rows that share a value of this column.", "COLUMN", COLUMN)
    ]
    sample: Annotated[float | None, Option("Use only so many random rows, or a fraction.", "N", _SAMPLE_ROWS)]
    test_fraction: Annotated[float | None, Option("Hold out this share of the rows, and score on it.", "X", FRACTION)]


class Params(
    TreeOptions,
    GrowthOptions,
    ConstraintOptions,
    ForestOptions,
    BoostingOptions,
    QuantileOptions,
    UpliftOptions,
    PruningOptions,
    RowOptions,
    total=False,
):
    """What to learn: all that decides the tree, besides the rows and the columns. The model records it."""


class ColumnOptions(TypedDict, total=False):
    """The roles of the columns."""

    feature: Annotated[Names, Option("Learn from this column, and not from all.", "COLUMN", repeated=True)]
    ignore: Annotated[Names, Option("Leave this column out.", "COLUMN", repeated=True)]
    categorical: Annotated[Names, Option("Treat this column's values as categories.", "COLUMN", repeated=True)]
    date_parts: Annotated[
        Names, Option("Learn from this column's time of day, weekday, day and month.", "COLUMN", repeated=True)
    ]
    task: Annotated[str | None, Option("classification or regression.", "NAME", otherwise="inferred")]


class ValidationOptions(TypedDict, total=False):
    """Held-out rows that the user chooses."""

    validation: Annotated[Any, Option("Data to stop, prune and score by.", "DATA", repeated=True)]
    validation_filter: Annotated[str | None, Option("Use as --validation the rows that meet this condition.", "SQL")]


class BudgetOptions(TypedDict, total=False):
    """What a run may take of the machine."""

    memory: Annotated[int | str | None, Option("Peak memory, such as 1GiB.", "SIZE", otherwise="half of what there is")]
    threads: Annotated[int | None, Option("How many threads work.", "N", count(1), otherwise="one for each core")]


class RuntimeOptions(BudgetOptions, total=False):
    """Where a run takes place, and how it reads its data. Whatever takes data takes these."""

    scheduler: Annotated[str | None, Option("Run on the Dask cluster at this address.", "ADDRESS")]
    client: Annotated[Any, Option("Run on the cluster of this Dask client.", python_only=True)]
    work_dir: Annotated[
        str | os.PathLike[str] | None,
        Option("Keep working files here, to reuse and to resume.", "DIR", otherwise="a temporary folder"),
    ]
    storage_options: Annotated[dict[str, Any] | None, Option("Passed to fsspec, for URLs.", python_only=True)]
    outputs: Annotated[
        Sequence[str | os.PathLike[str]] | None,
        Option("Paths that the caller will write. One that is a file of the data is refused.", python_only=True),
    ]
    filter: Annotated[str | None, Option("Use only the rows that meet this condition.", "SQL")]
    delimiter: Annotated[str | None, Option("What stands between CSV cells.", "MARK", otherwise="found")]
    decimal: Annotated[str | None, Option("The point or comma in CSV numbers.", "MARK", _DECIMAL_MARK)]
    encoding: Annotated[str | None, Option("The encoding of CSV files.", "NAME", otherwise="utf-8")]
    date_format: Annotated[str | None, Option("The format of CSV dates, such as %d/%m/%Y.", "FORMAT")]
    null: Annotated[Names, Option("A CSV cell that means missing.", "WORD", repeated=True)]
    no_header: Annotated[
        bool | None,
        Option("CSV files begin with data, in column0, column1...", values=SWITCH, flags=("--no-header/--header",)),
    ]


class TrainOptions(ColumnOptions, Params, ValidationOptions, RuntimeOptions, total=False):
    """The options of `train`."""

    start_from: Annotated[Any, Option("Keep this tree's splits, and grow on from its leaves.", "MODEL")]


class FoldOptions(TrainOptions, total=False):
    """The options of `cv`."""

    order_by: Annotated[
        str | None, Option("Score each fold by a model of the rows that are earlier in this column.", "COLUMN", COLUMN)
    ]


class RefitOptions(RuntimeOptions, total=False):
    """The options of `refit`, which counts a tree's nodes anew."""

    round: Annotated[int | None, Option("Round thresholds to so many significant digits.", "DIGITS", count(1, 17))]
    weight: Annotated[str | None, options_of(RowOptions)["weight"]._replace(otherwise="that of training")]
    count: Annotated[str | None, options_of(RowOptions)["count"]._replace(otherwise="that of training")]


class PruneOptions(StrengthOptions, RuntimeOptions, total=False):
    """The options of `prune`, which makes a trained tree smaller."""

    max_leaf_nodes: Annotated[int | None, Option("Keep the best of all subtrees with so many leaves.", "N", count(2))]


class DecisionOptions(TypedDict, total=False):
    """How probabilities become a predicted class."""

    positive: Annotated[Any, Option("The class of interest.", "CLASS", otherwise="true, 1 or yes")]
    threshold: Annotated[
        float | None, Option("Predict the positive class from this probability on.", "P", _PROBABILITY)
    ]


class PredictOptions(DecisionOptions, RuntimeOptions, total=False):
    """The options of `predict`."""


class CompareOptions(PredictOptions, total=False):
    """The options of `compare`."""

    weight: Annotated[str | None, options_of(RowOptions)["weight"]]
    count: Annotated[str | None, options_of(RowOptions)["count"]]


class EvaluateOptions(CompareOptions, total=False):
    """The options of `evaluate`."""

    by_leaf: Annotated[
        bool, Option("Add each leaf's rows and errors, beside training's.", values=SWITCH, default=False)
    ]
    permutation: Annotated[
        bool, Option("Add how much the scores suffer when a column is shuffled.", values=SWITCH, default=False)
    ]
    random_state: Annotated[int, options_of(TreeOptions)["random_state"]]


class OneTreeOptions(TypedDict, total=False):
    """The choice of one of a forest's trees."""

    tree: Annotated[int | None, Option("Take only this tree of a forest. The first is 0.", "N", count(0))]


class InspectOptions(OneTreeOptions, RuntimeOptions, total=False):
    """The options of `explain`."""


class PlotOptions(InspectOptions, total=False):
    """The options of `plot`."""

    positive: Annotated[Any, options_of(DecisionOptions)["positive"]]


class ViewOptions(OneTreeOptions, DecisionOptions, RuntimeOptions, total=False):
    """What every form of a tree that people read may be told."""

    max_depth: Annotated[int | None, Option("Show no deeper than this.", "N", count(0))]
    data: Annotated[Any, Option("Add each node's figures on these held-out rows.", "DATA", repeated=True)]


class ExportOptions(ViewOptions, total=False):
    """The options of `export`. A format takes those that its function has as keywords."""

    dialect: Annotated[str | None, Option(f"The SQL engine: {_DIALECTS}.", "NAME", otherwise="duckdb")]
    proba: Annotated[bool, Option("SQL gives the positive class's probability.", values=SWITCH, default=False)]
    leaf: Annotated[bool, Option("SQL gives the number of the leaf.", values=SWITCH, default=False)]
    target: Annotated[str | None, Option("The one of several targets that SQL gives.", "COLUMN")]
    quantile: Annotated[float | None, Option("SQL gives this one of the tree's quantiles.", "P", FRACTION)]
    null_if_missing: Annotated[bool, Option("SQL gives NULL where C4.5 would blend.", values=SWITCH, default=False)]


METHOD = Option(f"The pruning method: {_METHODS}.", "NAME", otherwise="mdl")  # the argument of `prune`


def default_of(name: str) -> Any:
    """Return the default of a learning option, also of one that applies only to some runs."""
    return options_of(Params)[name].default

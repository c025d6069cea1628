"""The algorithms as presets, and what follows from the options of a run."""

from typing import Any, NamedTuple, cast

from bigtree.options import defaults_of
from bigtree.params import Params, default_of
from bigtree.pruning import HELD_OUT, METHODS


class Preset(NamedTuple):
    """An algorithm: defaults for some options, and rules that no option sets.

    Attributes:
        criterion: The default for classification.
        multiway: Each category gets a branch. Such a preset has no regression.
        pools: The rare categories of a column with many move together.
        c45: The rules in `bigtree.builder.c45`, by which a row with a missing value goes down every branch.
        first_column: The first column that divides the rows wins, and not the best.
    """

    criterion: str
    prune: str
    multiway: bool = False
    pools: bool = False
    c45: bool = False
    first_column: bool = False
    min_samples_leaf: int = 1
    min_gain: float = 0

    @property
    def defaults(self) -> dict[str, Any]:
        """The value of each of `Params` before any is given."""
        own = {"min_samples_leaf": self.min_samples_leaf, "min_gain": self.min_gain, "patience": 0}
        return defaults_of(Params) | own


PRESETS = {
    "sliq": Preset("gini", "mdl", pools=True),
    "cart": Preset("gini", "cost-complexity"),
    "id3": Preset("entropy", "none", multiway=True, min_gain=1e-6),
    "c45": Preset("gain_ratio", "pessimistic", multiway=True, c45=True, min_samples_leaf=2),
    "cls": Preset("gini", "none", multiway=True, first_column=True),
    "boosting": Preset("entropy", "none", min_samples_leaf=5),
}


def preset_of(params: Params) -> Preset:
    """Return the preset that the params name."""
    return PRESETS[params["algorithm"]]


def is_boosting(params: Params) -> bool:
    """Return whether the trees are boosted."""
    return params["algorithm"] == "boosting"


def is_forest(params: Params) -> bool:
    """Return whether the trees make a random forest."""
    return bool(params["trees"]) and not is_boosting(params)


def needs_held_out_rows(params: Params) -> bool:
    """Return whether growth or pruning is judged on rows that the tree has not seen."""
    return params["early_stopping"] or METHODS[params["prune"]].rows == HELD_OUT


def weighs_evidence(params: Params) -> bool:
    """Return whether growth allows for outliers, rare classes and unequal weights. Other trees are the textbook's."""
    return params["prune"] == "mdl" or is_forest(params)


def quantile_levels(params: Params) -> list[float]:
    """Return the quantiles that are predicted. Checking the option has made it a list."""
    return cast(list[float], params["quantile"] or [])


def chooses_alpha(params: Params) -> bool:
    """Return whether the strength of cost-complexity pruning is still to be chosen."""
    return params["prune"] == "cost-complexity" and params["ccp_alpha"] is None


def recorded(params: Params) -> dict[str, Any]:
    """Return the settings that a model records: those that differ from the defaults. Smoothing is added last of all."""
    defaults = PRESETS[default_of("algorithm")].defaults | {"algorithm": None, "smoothing": params["smoothing"]}
    if is_boosting(params):  # Its criterion only measures the root.
        defaults["criterion"] = params["criterion"]
    return {name: value for name, value in params.items() if value != defaults[name]}

"""Pruning methods. Each takes a model, and rows if it can use them, and returns the nodes that it keeps.

A method finds its strength among the model's settings.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from bigtree.data.rows import Rows
from bigtree.errors import BigtreeError
from bigtree.options import choice, flag
from bigtree.pruning import chi_square, cost_complexity, held_out, mdl, pessimistic, sliq
from bigtree.tree.model import Model
from bigtree.tree.nodes import Nodes

ANY_TREE, CLASSES, ONE_CLASS_TARGET = range(3)
HELD_OUT, TRAINING = "held out", "training"


class Method(NamedTuple):
    prune: Callable[[Model, Rows | None], Nodes]
    suits: int = ANY_TREE
    options: tuple[tuple[str, Any], ...] = ()  # its own, with their defaults
    rows: str | None = None  # those that it needs or, if they are the training rows, can use


METHODS = {
    "none": Method(lambda model, _: model.nodes),
    "mdl": Method(mdl.prune),
    "mdl-full": Method(sliq.prune_fully, CLASSES),
    "mdl-partial": Method(sliq.prune_partially, CLASSES),
    "mdl-hybrid": Method(sliq.prune_hybrid, CLASSES),
    "cost-complexity": Method(cost_complexity.prune, ANY_TREE, (("ccp_alpha", None), ("prune_folds", None))),
    "pessimistic": Method(
        pessimistic.prune, ONE_CLASS_TARGET, (("confidence", 0.25), ("subtree_raising", True)), TRAINING
    ),
    "reduced-error": Method(held_out.reduce_errors, rows=HELD_OUT),
    "chi-square": Method(chi_square.prune, ONE_CLASS_TARGET, (("significance", 0.05),)),
}
OWNERS = {option: name for name, method in METHODS.items() for option, _ in method.options}


def method_settings(given: dict[str, Any], default: str, option: str = "prune") -> dict[str, Any]:
    """The method and its options. Where no method is named, an option of one names it."""
    own = {name: value for name, value in given.items() if name in OWNERS}
    method = choice(option, given.get(option, next(map(OWNERS.get, own), default)), METHODS)
    for name in own:
        if OWNERS[name] != method:
            raise BigtreeError(
                f"{flag(name)} is for pruning by {OWNERS[name]}, not by {method}; leave one of them out."
            )
    return {"prune": method} | {name: value for name, value in METHODS[method].options if value is not None} | own


def check_method(name: str, regression: bool, targets: int) -> None:
    suits = METHODS[name].suits
    if (regression and suits != ANY_TREE) or (targets > 1 and suits == ONE_CLASS_TARGET):
        others = ", ".join(other for other, method in METHODS.items() if method.suits == ANY_TREE)
        what = "regression" if regression else "several targets"
        raise BigtreeError(f"Pruning by {name} does not work for {what}; choose from {others}.")

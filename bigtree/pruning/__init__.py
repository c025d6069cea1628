"""Pruning methods. Each takes a model and returns the nodes that it keeps."""

from collections.abc import Callable

from bigtree.pruning import mdl, sliq
from bigtree.tree.model import Model
from bigtree.tree.nodes import Nodes

METHODS: dict[str, Callable[[Model], Nodes]] = {
    "none": lambda model: model.nodes,
    "mdl": mdl.prune,
    "mdl-full": sliq.prune_fully,
    "mdl-partial": sliq.prune_partially,
    "mdl-hybrid": sliq.prune_hybrid,
}

# Methods that the builder can apply as it goes, made from the table's rows and features.
WHILE_GROWING = {"mdl": mdl.Codes}

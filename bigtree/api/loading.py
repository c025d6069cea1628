"""`load`, and the choice of a model's public class."""

from typing import TYPE_CHECKING

from bigtree.api.boosted_trees import BoostedTrees
from bigtree.api.forest import Forest
from bigtree.api.tree import Tree
from bigtree.storage.location import Location, PathOrUrl, StorageOptions
from bigtree.tree.file import model_file as model_file
from bigtree.tree.model import Model

if TYPE_CHECKING:
    from bigtree.training.report import Summary

AnyModel = Tree | Forest | BoostedTrees


def load(path: PathOrUrl, *, storage_options: StorageOptions = None) -> AnyModel:
    """Read a model file, of this release or an earlier one. It is only data: loading it runs no code.

    Args:
        path: A path or a URL of a file that `save` or `bigtree train` wrote.
        storage_options: Passed to fsspec, for a URL.

    Example:
        >>> import bigtree
        >>> bigtree.train({"x": [1, 2], "y": ["a", "b"]}, "y", prune="none").save("tree.json")
        >>> bigtree.load("tree.json")
        <bigtree.Tree for 'y': 3 nodes, depth 1>
    """
    return public_model(model_file.load(Location.of(path, storage_options)))


def public_model(model: Model, summary: "Summary | None" = None) -> AnyModel:
    """Return a model as an instance of its public class."""
    return (BoostedTrees if model.boosting else Forest if model.is_ensemble else Tree)(model, summary)

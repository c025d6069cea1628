"""`Forest`, and what it shares with `BoostedTrees`."""

from collections.abc import Sequence
from typing import Any, NoReturn

from bigtree.api.trained_model import TrainedModel
from bigtree.api.tree import Tree
from bigtree.errors import BigtreeError
from bigtree.tree.file import model_file as model_file
from bigtree.tree.model import Model


class Ensemble(TrainedModel):
    """A trained model of several trees."""

    def __repr__(self) -> str:
        size = f"{len(self.trees):,} tree{'s' * (len(self.trees) > 1)}, {self.node_count:,} nodes, depth {self.depth}"
        return f"<bigtree.{type(self).__name__} for {', '.join(map(repr, self.targets))}: {size}>"

    @property
    def trees(self) -> Sequence[Tree]:
        """The trees, in order. Each is made when it is asked for."""
        return _Trees(self.model, range(len(self.model.trees)))

    def prune(self, *_: Any, **__: Any) -> NoReturn:
        raise NotImplementedError

    def pruning_path(self) -> NoReturn:
        """Refuse, as `prune` does.

        Example:
            >>> forest.trees[0].pruning_path().leaves
            array([2, 1])
        """
        self.prune()


class Forest(Ensemble):
    """A trained random forest, from `bigtree.train` with `trees`, or from `bigtree.load`.

    It predicts the mean of its trees' probabilities or values, and has the methods of `Tree`. Those that show one tree
    take its number as `tree`.

    Attributes:
        summary: What the training run did, or None if the forest was loaded.
        model: The forest's arrays, which may change between releases.

    Example:
        >>> import bigtree
        >>> days = {"rain": [0, 1, 2, 7, 8, 9], "play": ["yes", "yes", "yes", "no", "no", "no"]}
        >>> forest = bigtree.train(days, "play", trees=10, bootstrap=False, min_samples_leaf=1)
        >>> forest.predict({"rain": [1, 12]})
        array(['yes', 'no'], dtype=object)
        >>> len(forest.trees), forest.trees[0]
        (10, <bigtree.Tree for 'play': 3 nodes, depth 1>)
    """

    def prune(self, *_: Any, **__: Any) -> NoReturn:
        """Refuse, since a forest is not pruned. Each of its `trees` can be.

        Args:
            _: Whatever `Tree.prune` takes.

        Example:
            >>> forest.trees[0].prune(ccp_alpha=0.6).node_count
            1
        """
        raise BigtreeError("A forest is not pruned; for a smaller one, train with --max-depth or --min-samples-leaf.")


class _Trees(Sequence[Tree]):
    """Some of an ensemble's trees."""

    def __init__(self, model: Model, numbers: range) -> None:
        self._model, self._numbers = model, numbers

    def __len__(self) -> int:
        return len(self._numbers)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return _Trees(self._model, self._numbers[index])
        return Tree(self._model.tree(self._numbers[index]))

    def __repr__(self) -> str:
        return f"<{len(self):,} of a model's trees>"


def _from_json(text: bytes) -> Forest:
    """Return the forest in a pickle of an earlier release, which names this function."""
    return Forest(model_file.loads(text, "in the pickle"))

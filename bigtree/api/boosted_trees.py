"""`BoostedTrees`."""

from typing import Any, NoReturn

from bigtree.api.forest import Ensemble
from bigtree.errors import BigtreeError


class BoostedTrees(Ensemble):
    """Gradient-boosted trees, from `bigtree.train` with `algorithm="boosting"`, or from `bigtree.load`.

    Each of its `trees` adds to a score, such as the log-odds of a class. It has the methods of `Forest`, but for those
    that need a tree of the target itself: `refit` and `explain`.

    Attributes:
        summary: What the training run did, or None if the model was loaded.
        model: The trees' arrays, which may change between releases.

    Example:
        >>> import bigtree
        >>> days = {"rain": [0, 1, 2, 7, 8, 9], "play": ["yes", "yes", "yes", "no", "no", "no"]}
        >>> boosted = bigtree.train(days, "play", algorithm="boosting", trees=10, min_samples_leaf=1)
        >>> boosted.predict({"rain": [1, 12]})
        array(['yes', 'no'], dtype=object)
        >>> boosted.rounds, boosted.held_out_losses
        (10, [])
    """

    @property
    def rounds(self) -> int:
        """The number of rounds. Each has one tree or, among three or more classes, one for each class."""
        return self.model.settings["trees"]

    @property
    def held_out_losses(self) -> list[float]:
        """The mean loss of the held-out rows after 0, 1, 2, ... rounds. It is empty if no rows were held out."""
        assert self.model.boosting
        return list(self.model.boosting.held_out_losses)

    def prune(self, *_: Any, **__: Any) -> NoReturn:
        """Refuse, since boosted trees are not pruned.

        Args:
            _: Whatever `Tree.prune` takes.

        Example:
            >>> boosted.prune()
            Traceback (most recent call last):
            bigtree.errors.BigtreeError: Boosted trees are not pruned; for a smaller model, give --trees or --max-depth.
        """
        raise BigtreeError("Boosted trees are not pruned; for a smaller model, give --trees or --max-depth.")

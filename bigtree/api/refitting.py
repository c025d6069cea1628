"""The method that counts a model's nodes anew."""

from typing import Any, Self, Unpack, cast

from bigtree.options import checked, spelled_out
from bigtree.params import RefitOptions
from bigtree.runtime.progress import SILENT, Progress
from bigtree.tree.model import Model


class Refitting:
    """The part of `Tree` and `Forest` that keeps their splits and learns all else again."""

    model: Model

    @spelled_out
    def refit(self, data: Any, *, progress: Progress | None = None, **options: Unpack[RefitOptions]) -> Self:
        """Return a model with the same splits, whose nodes are counted on these rows. This one stays as it is.

        A subtree that no row reaches becomes one leaf, which predicts as its parent does. Each tree of a forest is
        counted on all rows.

        Args:
            data: The rows, with the target.
            progress: Is told of each phase. By default nothing is shown.
            round: Round the thresholds of numbers to so many significant digits first.
            weight: The column that says how much each row matters. By default it is that of training.
            count: The column that says for how many rows each row stands. By default it is that of training.

        Example:
            >>> later = {"rain": [1, 3, 8], "play": ["no", "no", "yes"]}
            >>> tree.refit(later).predict({"rain": [1, 12]})
            array(['no', 'yes'], dtype=object)
        """
        from bigtree.training.refit import refit

        return cast(Any, type(self))(refit(self.model, data, checked(options, RefitOptions), progress or SILENT))

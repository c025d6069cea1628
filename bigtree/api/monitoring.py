"""The methods that explain predictions and watch a model in production."""

from bigtree.tree.model import Model


class Monitoring:
    """The part of `Tree` and `Forest` that explains predictions, and compares rows with those of training."""

    model: Model

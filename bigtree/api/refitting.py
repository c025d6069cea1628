"""The method that counts a model's nodes anew."""

from bigtree.tree.model import Model


class Refitting:
    """The part of `Tree` and `Forest` that keeps their splits and learns all else again."""

    model: Model

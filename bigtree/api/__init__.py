"""The Python interface. The builder and Dask are imported where they are used, since predicting needs neither."""

from bigtree.api.boosted_trees import BoostedTrees
from bigtree.api.forest import Forest
from bigtree.api.loading import load
from bigtree.api.training import cv, train
from bigtree.api.tree import Tree, _from_json

# The pickles of released trees name `_from_json` here.
__all__ = ["BoostedTrees", "Forest", "Tree", "_from_json", "cv", "load", "train"]

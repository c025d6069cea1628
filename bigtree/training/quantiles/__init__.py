"""The quantiles of a tree or a forest, which are found after it has grown."""

"""Gradient boosting: the rows are binned once, and trees grow on them, or on draws of them, round by round."""

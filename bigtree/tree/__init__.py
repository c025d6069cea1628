"""The trained tree: its nodes, its file, and what it predicts."""

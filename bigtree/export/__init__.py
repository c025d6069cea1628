"""A tree in forms other than its own file."""

"""The command `refit`."""

"""The commands `drift` and `compare`."""

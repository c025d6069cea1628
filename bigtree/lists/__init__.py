"""The table in the form that the builder scans: keys, ranges, sorted attribute lists and the class list."""

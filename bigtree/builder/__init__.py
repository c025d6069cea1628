"""Breadth-first growth over keys.

Read `grow` first: it is the level loop. A scanner (`streamed`, `in_memory` or `absolute`) finds each leaf's best
splits, `choice` picks among them, `route` updates the class list, and `children` makes the next level. `build` runs
that loop on shard after shard, as `plan` and `costs` say. `sums` and `criteria` define what is scored.
"""

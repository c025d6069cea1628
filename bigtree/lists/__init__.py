"""The table in the form that the builder scans: keys, bins, sorted attribute lists and the class list.

In the order in which training uses them:

    labelled               which rows are learned from
    target_survey          what their targets hold
    survey, keys           a codec for each feature, which turns its values into keys
    encoding               the whole table as blocks of keys
    subset, draws          folds and held-out rows
    shard, class_list      the rows of one level of a tree, with their leaves and labels
    bins, attribute_list   each column's bins and sorted list, made by `external_sort` and `radix`
    ranks                  the sorted lists of a shard in memory, for leaves that draw their columns
    bootstrap              the rows that each tree of a forest draws
    partition              new shards from the rows of an old one
"""

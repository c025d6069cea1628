"""A brute-force tree over lists of Python values. It shares no code with the product."""

import math
from collections import Counter, deque
from fractions import Fraction


def loss(labels, criterion):
    n, counts = len(labels), Counter(labels).values()
    if criterion == "gini":
        return n - Fraction(sum(c * c for c in counts), n)
    return -sum(c * math.log2(c / n) for c in counts)


def cuts(values):
    """Each way to send values left, in the order that breaks ties. None is missing."""
    present = sorted(set(values) - {None})
    for size in range(1, len(present)):
        yield set(present[:size])
        if None in values:
            yield {None, *present[:size]}
    yield set(present)


def subsets(values, labels):
    top = min(set(labels), key=lambda label: (-labels.count(label), label))
    hits = Counter(value for value, label in zip(values, labels, strict=True) if label == top)
    ordered = sorted(set(values), key=lambda v: (Fraction(hits[v], values.count(v)), v is not None, v))
    for bits in range(1, 2 ** (len(ordered) - 1)):
        yield {value for place, value in enumerate(ordered) if bits >> place & 1}


def best_split(columns, labels, categorical, criterion, min_samples_leaf):
    best, lowest = None, math.inf
    for name, values in columns.items():
        for left in subsets(values, labels) if name in categorical else cuts(values):
            sides = [[y for v, y in zip(values, labels, strict=True) if (v in left) == side] for side in (True, False)]
            if min(map(len, sides)) >= min_samples_leaf:
                total = sum(loss(side, criterion) for side in sides)
                if total < lowest - 1e-9:
                    best, lowest = (name, left), total
    if best and best[0] in categorical:  # The side with fewer rows comes first; or else that of the lowest value.
        values, (name, left) = columns[best[0]], best
        first = min(set(values), key=lambda value: (value is not None, value))
        best = name, min(left, set(values) - left, key=lambda side: (sum(v in side for v in values), first not in side))
    return best


def grow(columns, labels, categorical, criterion="gini", max_depth=None, min_samples_split=2, min_samples_leaf=1):
    """Breadth-first, each node as (its rows, the column that it tests or None)."""
    nodes, queue = [], deque([(list(range(len(labels))), 0)])
    while queue:
        rows, depth = queue.popleft()
        own_labels, split = [labels[row] for row in rows], None
        if len(set(own_labels)) > 1 and len(rows) >= min_samples_split and depth != max_depth:
            own = {name: [values[row] for row in rows] for name, values in columns.items()}
            split = best_split(own, own_labels, categorical, criterion, min_samples_leaf)
        nodes.append((rows, split and split[0]))
        for side in (True, False) if split else ():
            queue.append(([row for row in rows if (columns[split[0]][row] in split[1]) == side], depth + 1))
    return nodes

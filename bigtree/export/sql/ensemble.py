"""A forest or boosted trees as one SQL expression, which adds the trees up in doubles.

A class is chosen by its score: in a forest its mean probability, and for boosted trees the sum that the link takes.
An expression cannot name a value, so it repeats a score wherever it needs it.
"""

import pyarrow as pa

from bigtree.errors import BigtreeError
from bigtree.export.sql import trino_limits
from bigtree.export.sql.dialects import DIALECTS
from bigtree.export.sql.tree import TreeCase, literals
from bigtree.tree.boosting import LOG
from bigtree.tree.model import Model

# A sum nests once for each term. DuckDB and SQLite allow a depth of 1,000, and DuckDB is slow long before that, so
# terms are added in groups. That changes the rounding, which decides a forest's ties, so its sum stays whole if it can.
_LONGEST_SUM, _GROUP = 900, 16
_MOST_CLASSES = 127  # SQLite and Trino allow a function so many arguments.
_MOST_TESTS = 100_000  # DuckDB takes over a minute to prepare so many.
_FEWER_TESTS = {"sqlite": 50_000, "trino": trino_limits.MOST_TESTS}
_LARGEST_EXPONENT = 700  # Not far beyond, EXP overflows or underflows, which is an error in PostgreSQL and BigQuery.
_WAY_OUT = "use 'bigtree predict' or --format python, or train fewer or smaller trees"

# An array and its element at a position from 1, in the engines that can compare arrays.
_ARRAYS = dict.fromkeys(("duckdb", "postgres", "trino"), ("ARRAY[{}]", "({})[{}]"))
_ARRAYS["spark"] = ("array({})", "element_at({}, {})")


def ensemble_sql(model: Model, dialect: str, target: int, proba: bool) -> str:
    """Return the expression for one target's prediction or, with `proba`, for the positive class's probability."""
    scores, column, engine = _Scores(model, dialect, target), model.targets[target], DIALECTS[dialect]
    if proba:
        return scores.estimate(model.positive_class("--proba"))
    if column.classes is None:
        if pa.types.is_temporal(column.dtype):
            raise BigtreeError(f"SQL cannot add up the times of {column.name!r}; use --format python, or --tree N.")
        return scores.estimate(0)
    if column.width > _MOST_CLASSES:
        raise BigtreeError(f"SQL can choose among {_MOST_CLASSES} classes; use --proba or --format python.")
    labels = dict(enumerate(literals(column.classes, engine)))
    if model.threshold is None or model.positive is None or column.width == 1:
        return scores.likeliest(labels)
    positive, threshold = labels.pop(model.positive), engine.literal(model.threshold, pa.float64())
    otherwise = scores.likeliest(labels)
    return f"CASE WHEN {scores.estimate(model.positive)} >= {threshold} THEN {positive}\nELSE {otherwise}\nEND"


class _Scores:
    """A writer of one target's scores, and of what follows from them. It refuses once they outgrow the engine."""

    def __init__(self, model: Model, dialect: str, target: int) -> None:
        self._model, self._dialect, self._engine, self._target = model, dialect, DIALECTS[dialect], target
        self._tests_left = self._most_tests = _FEWER_TESTS.get(self._engine.name, _MOST_TESTS)
        longest = trino_limits.MOST_IN_A_ROW if self._engine.name == "trino" else _LONGEST_SUM
        self._longest_sum = _GROUP if model.boosting else longest
        self._greatest, self._least = ("max", "min") if self._engine.name == "sqlite" else ("GREATEST", "LEAST")

    def likeliest(self, labels: dict[int, str]) -> str:
        """Return SQL for the label of the likeliest of some classes, or of the first of several."""
        *others, last = labels
        if not others:
            return labels[last]
        if len(others) == 1:
            first = others[0]
            return f"CASE WHEN {self._score(first)} >= {self._score(last)} THEN {labels[first]} ELSE {labels[last]} END"
        if self._engine.name in _ARRAYS:  # The greatest pair of a score and a position needs each score only once.
            array, element = (template.format for template in _ARRAYS[self._engine.name])
            pairs = (array(f"{self._score(label)}, {number}") for number, label in enumerate(reversed(labels), 1))
            position = element("GREATEST(" + ",\n".join(pairs) + ")", 2)
            return element(array(", ".join(reversed(labels.values()))), f"CAST({position} AS INTEGER)")
        whens = "".join(f"\nWHEN {self._score(label)} THEN {labels[label]}" for label in others)
        return f"CASE {self._greatest}({', '.join(map(self._score, labels))}){whens}\nELSE {labels[last]}\nEND"

    def estimate(self, label: int) -> str:
        """Return SQL for the probability of a class, or for the value."""
        model = self._model
        if not model.boosting or model.is_regression:
            return self._exp(self._score(0)) if model.boosting and model.boosting.link == LOG else self._score(label)
        others = (other for other in range(model.targets[0].width) if other != label)
        odds = (self._exp(f"{self._score(other)} - {self._score(label)}") for other in others)
        return f"1e0 / {self._sum(['1e0', *odds])}"

    def _exp(self, exponent: str) -> str:
        return f"EXP({self._least}({self._greatest}({exponent}, -{_LARGEST_EXPONENT}), {_LARGEST_EXPONENT}))"

    def _score(self, label: int) -> str:
        """Return SQL for the score of a class, or of the value."""
        model = self._model
        if not model.boosting:
            return f"{self._sum([self._term(tree, label) for tree in model.each_tree()])} / {len(model.trees)}"
        bases = model.boosting.base_scores
        number = label - (model.targets[0].width == 2)
        if number < 0:  # The first of two classes has no trees.
            return "0e0"
        terms = (self._term(model.tree(tree), 0) for tree in range(number, len(model.trees), len(bases)))
        return self._sum([self._double(self._engine.literal(bases[number], pa.float64())), *terms])

    def _sum(self, terms: list[str]) -> str:
        if self._engine.name == "spark":  # A chain of some hundred additions overflows its stack.
            return "aggregate(array(" + ",\n".join(terms) + "), 0e0, (total, term) -> total + term)"
        if len(terms) > self._longest_sum:
            return self._sum([self._sum(terms[start : start + _GROUP]) for start in range(0, len(terms), _GROUP)])
        return "(" + "\n+ ".join(terms) + ")"

    def _term(self, tree: Model, label: int) -> str:
        case = TreeCase(tree, self._engine, literals(pa.array(tree.estimates[:, self._target, label]), self._engine))
        tests, in_a_row = len(case.otherwise), 0
        if self._engine.name == "trino":
            tests, in_a_row, _ = trino_limits.size(tree, case.otherwise)
            tests = max(tests, 2)  # Its addition takes code too: 700 trees of one test do not compile.
        self._tests_left -= tests
        if self._tests_left < 0 or in_a_row > trino_limits.MOST_IN_A_ROW:
            raise BigtreeError(
                f"The model's SQL has too many tests for {self._dialect}, which takes about {self._most_tests:,}; "
                f"{_WAY_OUT}."
            )
        return self._double(case.text())

    def _double(self, value: str) -> str:
        return f"CAST({value} AS {self._engine.double})"  # PostgreSQL would add the literals as decimals.

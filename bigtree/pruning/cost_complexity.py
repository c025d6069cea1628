"""Cost-complexity pruning, as in CART: a tree costs its mean impurity, plus the strength `ccp_alpha` for each leaf."""

import heapq
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bigtree.data.rows import Rows
from bigtree.evaluation.node_losses import node_losses
from bigtree.pruning.kept_splits import kept_splits
from bigtree.pruning.pruner import Pruner, worthwhile_splits
from bigtree.tree.model import Model
from bigtree.tree.nodes import Nodes
from bigtree.tree.stats import Stats
from bigtree.tree.topology import Topology

_ROUNDING = 1e-9  # so that an alpha from a path prunes its own link, whoever computed it


class PruningPath(NamedTuple):
    """The trees that ever greater strengths leave, from the whole tree to its root.

    Attributes:
        ccp_alphas: [tree] The strength from which it is the best.
        impurities: [tree] The weighted mean impurity of its leaves.
        leaves: [tree] Its number of leaves.
    """

    ccp_alphas: np.ndarray
    impurities: np.ndarray
    leaves: np.ndarray


class Curve(NamedTuple):
    """For each split of a tree, the strength at which it is pruned, and the loss that it saves on held-out rows."""

    alphas: np.ndarray
    savings: np.ndarray


def prune(model: Model, _: object) -> Nodes:
    """Return the cheapest subtree at the strength in the model's settings."""
    nodes = model.nodes
    return nodes.pruned(make_pruner(nodes.stats, model.settings["ccp_alpha"]).worthwhile(nodes, np.zeros(len(nodes))))


def make_pruner(root: Stats, alpha: float) -> Pruner:
    """Return the pruner of strength `alpha`. As in scikit-learn, 0 keeps even the splits that gain nothing."""
    return _CostComplexityPruner(alpha * float(root.weight[0]) * (1 + _ROUNDING)) if alpha else Pruner()


def path(nodes: Nodes) -> PruningPath:
    """Return a tree's pruning path."""
    gains, leaves, links = _weakest_links(nodes)
    links = links[np.argsort((gains / leaves.clip(min=1))[links], kind="stable")]
    gains, leaves, weight = gains[links], leaves[links], nodes.stats.weight[0]
    return PruningPath(
        np.append(0, gains / leaves / weight),
        np.cumsum(np.append(nodes.stats.loss[nodes.branches == 0].sum(), gains)) / weight,
        1 + leaves.sum() - np.cumsum(np.append(0, leaves)),
    )


def strengths(nodes: Nodes) -> np.ndarray:
    """Return the [node] strength at which each split is pruned, by itself or with an ancestor."""
    gains, leaves, _ = _weakest_links(nodes)
    alphas = np.where(kept_splits(nodes), np.inf, gains / leaves.clip(min=1) / nodes.stats.weight[0])
    for level in nodes.levels():
        alphas[level] = np.minimum(alphas[level], alphas[nodes.parent[level]])
    return alphas


def curve(model: Model, held_out: Rows) -> Curve:
    """Return what each split of a tree saves on held-out rows, with the strength at which it is pruned."""
    nodes, inner = model.nodes, (model.nodes.branches > 0) & ~kept_splits(model.nodes)
    return Curve(strengths(nodes)[inner], nodes.decrease(node_losses(model, held_out)[0])[inner])


def best_alpha(curves: Sequence[Curve], least: float = 0) -> float:
    """Return the strength, of at least `least`, that saves the most held-out loss over all curves.

    It is the geometric middle of the best interval of strengths or, if several tie, of the strongest.
    """
    alphas, savings = map(np.concatenate, zip(*curves, strict=True))
    negated, positions = np.unique(-alphas[alphas > least], return_inverse=True)
    if not len(negated):
        return least
    saved = np.append(0, np.cumsum(np.bincount(positions, savings[alphas > least])))
    best = int(np.argmax(saved >= saved.max() - _ROUNDING * abs(savings).sum()))
    edges = [-4 * negated[0], *-negated, max(least, -negated[-1] / 4)]
    return float(edges[best] ** 0.5 * edges[best + 1] ** 0.5)


@dataclass(frozen=True)
class _CostComplexityPruner(Pruner):
    """A pruner under which each leaf that has rows costs a fixed loss."""

    leaf_cost: float

    def hopeless(self, leaves: Stats) -> np.ndarray:
        """Return which leaves have less loss to remove than one more leaf costs."""
        return leaves.loss <= self.leaf_cost

    def worthwhile(self, shape: Topology, listed: np.ndarray) -> np.ndarray:
        """Return which nodes keep their splits in the cheapest subtree."""
        return worthwhile_splits(shape, shape.stats.loss + self.leaf_cost * (shape.stats.rows > 0))


def _weakest_links(nodes: Nodes) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the [node] gain and the [node] leaves that are lost when each node is pruned, and the links.

    The links are the nodes that are pruned before their parents are. A node takes with it every link below it that is
    at least as strong as itself.
    """
    everything = slice(0, len(nodes))
    gains = nodes.gain.tolist()
    leaves = (nodes.sum_over_children(nodes.stats.rows > 0, everything) - 1).clip(min=0).astype(int).tolist()
    below: dict[int, list[tuple[float, int]]] = {}  # heaps, the strongest link first
    for node in np.flatnonzero(nodes.branches)[::-1].tolist():
        links, *smaller = sorted((below.pop(child, []) for child in nodes.children(node)), key=len, reverse=True)
        for link in (link for heap in smaller for link in heap):
            heapq.heappush(links, link)
        while links and -links[0][0] * leaves[node] >= gains[node] * (1 - _ROUNDING):
            _, joined = heapq.heappop(links)
            gains[node], leaves[node] = gains[node] + gains[joined], leaves[node] + leaves[joined]
        heapq.heappush(links, (-gains[node] / max(leaves[node], 1), node))
        below[node] = links
    return np.array(gains), np.array(leaves), np.array([node for _, node in below.get(0, []) if leaves[node]], int)

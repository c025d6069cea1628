"""Where a shard is grown: who runs the tasks, and where their arrays rest."""

from dataclasses import dataclass

from bigtree.builder.plan import Plan
from bigtree.lists.store import Store
from bigtree.workers import Workers


@dataclass(frozen=True)
class Site:
    plan: Plan
    store: Store
    workers: Workers

    def scratch(self, fits: bool = False) -> Store:
        """A store for arrays that are cleared together. If the plan has room for them, they stay in memory."""
        return Store() if fits else self.store.section()

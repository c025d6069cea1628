"""Check that an experiment's arms were assigned at random: no split of a column should tell them apart."""

from dataclasses import replace
from typing import Any

from bigtree.export.wording import Wording
from bigtree.lists.subset import Subset, SubsetBlock
from bigtree.params import Params
from bigtree.training.dataset.encode import Dataset
from bigtree.training.growth import Setup
from bigtree.training.settings.experiment import assignment_params
from bigtree.tree.literals import to_texts

_CATEGORIES_SHOWN = 5


def check_assignment(dataset: Dataset, rows: Subset, params: Params) -> dict[str, Any]:
    """Return the summary's `rows`, `arm_rows` and `not_random`, by growing one split whose target is the arm."""
    whole = dataset.summary_of(rows, params)
    assert whole.experiment
    of_arms = {name: getattr(whole, name)[1:] for name in ("targets", "classes", "class_rows")}
    arms = replace(rows, blocks=dataset.workers.derive(_with_arm_as_target, rows.blocks))
    setup = Setup.of(dataset, arms, assignment_params(params), whole._replace(experiment=None, **of_arms))
    control, treated = to_texts(whole.experiment.treatment.classes)
    stump = setup.model(setup.grow()).with_positive(treated, None)
    words, arm_rows = (
        Wording(stump, _CATEGORIES_SHOWN),
        dict(zip(to_texts(stump.targets[0].classes), whole.class_rows[1].tolist(), strict=True)),
    )
    return {
        "rows": whole.rows,
        "arm_rows": {arm: arm_rows[arm] for arm in (control, treated)},
        "not_random": f"{words.rate(1)} where {words.branch(0, 0)}, and {words.rate(2)} elsewhere"
        if len(stump.nodes) > 1
        else None,
    }


def _with_arm_as_target(subset_block: SubsetBlock) -> SubsetBlock:
    return subset_block._replace(block=subset_block.block._replace(targets=subset_block.block.targets[1:]))

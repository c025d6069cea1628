"""Check `--treatment`, `--control` and `--positive` against the table's arms and classes."""

from dataclasses import replace

from bigtree.errors import BigtreeError, suggestion
from bigtree.params import Params
from bigtree.training.settings.defaults import for_task, make_params
from bigtree.tree.experiment import Experiment
from bigtree.tree.literals import to_texts
from bigtree.tree.target import Target

_CONTROLS = {"false", "0", "0.0", "control"}
_STRENGTH = 2.5  # of pruning, so that arms which are random seem not to be in under 1 table of 100


def experiment_of(labels: list[Target], params: Params, rows: int) -> Experiment:
    """Return the experiment of so many rows, given their target and their treatment."""
    (target, treatment), positive = labels, None
    assert treatment.classes is not None
    arms = to_texts(treatment.classes)
    if params["control"] is not None:
        controls = [treatment.class_number(str(params["control"]), "--control", f"an arm in {treatment.name!r}")]
    else:
        controls = [number for number, arm in enumerate(arms) if arm.lower() in _CONTROLS]
    if len(controls) != 1:
        raise BigtreeError(f"Say which arm in {treatment.name!r} was not treated: --control {arms[0]} or {arms[1]}.")
    if target.classes is None and params["positive"] is not None:
        raise BigtreeError("--positive is for a target of classes; leave it out, or --task.")
    if target.classes is not None:
        classes = to_texts(target.classes)
        if len(classes) == 1:
            raise BigtreeError(f"The target {target.name!r} is {classes[0]} in every row, so nothing has an effect.")
        given = params["positive"]
        positive = target.evident_positive if given is None else target.class_number(str(given), "--positive")
        if positive is None:
            raise BigtreeError(f"--treatment needs --positive CLASS, whose rate it changes; {suggestion('', classes)}")
    in_order = treatment.classes.take([controls[0], 1 - controls[0]])
    return Experiment(target, replace(treatment, classes=in_order), positive, rows)


def assignment_params(params: Params) -> Params:
    """Return the params of the split that tests whether the columns tell the arms apart."""
    given = {"criterion": "entropy", "max_depth": 1, "mdl_strength": _STRENGTH} | {
        name: params.get(name) for name in ("weight", "count")
    }
    return for_task(make_params(given), regression=False, targets=1)

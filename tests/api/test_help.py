"""What `help` and an editor show of the Python API, and that one declaration of an option reaches every interface."""

import doctest
import inspect
import warnings
from pathlib import Path

import pytest
import typer

import bigtree
from bigtree.cli.main import app
from bigtree.options import flag, options_of
from bigtree.params import GrowthOptions, PruningOptions, TrainOptions, TreeOptions

ESTIMATORS = [kind + task for kind in ("Tree", "Forest", "Boosting") for task in ("Classifier", "Regressor")]
PUBLIC = [*bigtree.__all__, *ESTIMATORS]
DOCS = Path(__file__).parents[2] / "docs" / "reference"


def with_members(public):
    """Return a public function or class, followed by the public members that bigtree gives it."""
    members = inspect.getmembers(public, lambda member: inspect.isfunction(member) or isinstance(member, property))
    modules = {name: getattr(member, "fget", member).__module__ for name, member in members}
    return [public, *(member for name, member in members if name[0] != "_" and modules[name].startswith("bigtree"))]


@pytest.mark.parametrize("name", PUBLIC)
def test_every_public_name_has_a_docstring_whose_example_runs(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    runner, names = doctest.DocTestRunner(), {}
    if name in ("Forest", "BoostedTrees"):  # They share most methods with `Tree`, and their examples.
        names["days"] = {"rain": [0, 1, 2, 7, 8, 9], "play": ["yes", "yes", "yes", "no", "no", "no"]}
        names["tree"] = bigtree.train(names["days"], "play")
        names["forest"] = bigtree.train(names["days"], "play", trees=1, bootstrap=False, min_samples_leaf=1)
    with warnings.catch_warnings():
        for documented in with_members(getattr(bigtree, name)):
            example = doctest.DocTestParser().get_doctest(inspect.getdoc(documented), names, name, None, 0)
            assert example.examples or isinstance(documented, property), documented
            if inspect.isfunction(documented) and len(inspect.signature(documented).parameters) > 1:
                assert "Args:" in documented.__doc__, documented
            runner.run(example, clear_globs=False)
            names = example.globs
            if name in ESTIMATORS[1:]:  # They share the first estimator's methods, and their examples.
                names["model"] = bigtree.TreeClassifier().fit([[1], [9]], ["low", "high"])
    assert runner.failures == 0 < runner.tries


def test_an_option_reaches_python_the_command_line_and_the_manual():
    flags = {each for option in typer.main.get_command(app).commands["train"].params for each in option.opts}
    manual = (DOCS / "cli.md").read_text() + (DOCS / "python.md").read_text()
    for name, option in options_of(TrainOptions).items():
        assert name in inspect.signature(bigtree.train).parameters
        assert f" {name}: " in bigtree.train.__doc__
        assert (flag(name) in flags) != option.python_only
        assert (f"`{name}`" if option.python_only else flag(name)) in manual, f"add {name} to docs/reference/cli.md"


def test_the_estimators_have_every_option_of_growth_and_pruning():
    names = {name for group in (TreeOptions, GrowthOptions, PruningOptions) for name in options_of(group)}
    assert names < bigtree.TreeClassifier().get_params().keys()
    assert all(f" {name}: " in bigtree.TreeRegressor.__doc__ for name in names)
    with pytest.raises(TypeError, match="did you mean 'max_depth'"):
        bigtree.TreeClassifier(maxdepth=3)


def test_a_pickle_from_before_a_parameter_gets_its_default():
    older = bigtree.TreeClassifier.__new__(bigtree.TreeClassifier)
    older.__setstate__({"max_depth": 3})
    assert older.get_params() == bigtree.TreeClassifier(max_depth=3).get_params()

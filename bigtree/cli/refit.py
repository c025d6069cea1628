"""The command `refit`."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated, Any

from bigtree.cli.app import app, load_model, protect
from bigtree.cli.parameters import OUTPUT, Data, ModelFile, Quiet, taking
from bigtree.errors import without_secrets
from bigtree.params import RefitOptions

if TYPE_CHECKING:
    from bigtree.tree.model import Model


@app.command()
@taking(RefitOptions)
def refit(
    model_file: ModelFile, data: Data, output: Annotated[str, OUTPUT], quiet: Quiet = False, **options: Any
) -> None:
    """Keep a model's splits, and count its nodes anew."""
    from bigtree.cli.display import display, say

    protect([output], options)
    before = load_model(model_file, options)
    with display(quiet) as progress:
        after = before.refit(data, progress=progress, **options)
        after.save(output)
    if not quiet:
        say("\n".join([f"Saved {without_secrets(output)}", *_change_lines(before.model, after.model)]))


def _change_lines(before: "Model", after: "Model") -> Iterator[str]:
    """Yield what refitting has changed besides the counts."""
    from bigtree.export.wording import readable

    yield f"  rows         {after.overview.roots.rows[0]:,}"
    if lost := before.node_count - after.node_count:
        lacking = "events" if after.settings["criterion"] == "poisson" else "rows"
        yield f"  nodes        {after.node_count:,}; {lost:,} more were in subtrees without {lacking}"
    else:
        yield f"  nodes        {after.node_count:,}"
    if empty := sum(int((nodes.stats.rows == 0).sum()) for nodes in after.trees):
        yield f"  empty leaves {empty:,}, which predict as their parents do"
    if after.is_regression and (others := sum(int(nodes.inherits.sum()) for nodes in after.trees) - empty):
        yield f"  no events    in {others:,} leaves, which predict as their parents do"
    for old, new in zip(before.targets, after.targets, strict=True):
        if new.width > old.width:
            yield f"  new classes  {new.width - old.width:,} in {readable(new.name)}"

"""A dry run: what training would do and need, judged from the footers and a small sample."""

from dataclasses import dataclass, replace

import numpy as np

from bigtree.builder.plan import scratch_bytes
from bigtree.export.words import readable
from bigtree.lists.keys import CategoryCodec
from bigtree.runtime.resources import Resources
from bigtree.runtime.workers import INLINE
from bigtree.training.job import Job, SurveyedJob
from bigtree.tree.literals import to_texts

_SAMPLED_GROUPS, _SAMPLED_VALUES, _SAMPLED_ROWS = 32, 20_000_000, 200_000
_CLASSES_SHOWN = 12


@dataclass(frozen=True)
class Estimate:
    """Sizes are in bytes. Roles and class shares are those of the sample."""

    files: int
    rows: int
    sampled_rows: int
    target: str
    class_shares: dict[str, float]  # of the first target, the commonest first; empty in regression
    roles: dict[str, str]
    memory: int
    threads: int
    class_list_fits: bool
    least_disk: int
    most_disk: int

    def __str__(self) -> str:
        shares = [f"{readable(name)} {share:.1%}" for name, share in list(self.class_shares.items())[:_CLASSES_SHOWN]]
        more, width = ["..."] * (len(self.class_shares) > _CLASSES_SHOWN), max(map(len, map(readable, self.roles)))
        files = f"{self.files:,} file{'s' * (self.files > 1)}"
        task = f"{len(self.class_shares):,} classes: {', '.join(shares + more)}" if shares else "regression"
        return "\n".join(
            [
                f"rows     {self.rows:,} in {files}; {self.sampled_rows:,} were sampled",
                f"target   {readable(self.target)}, {task}",
                f"memory   {self.memory >> 20:,} MiB for {self.threads} threads; the class list "
                f"{'fits' if self.class_list_fits else 'stays on disk until the rows are partitioned'}",
                f"disk     {self.least_disk >> 20:,} to {(self.most_disk >> 20) + 1:,} MiB of working files",
                "columns",
                *(f"  {readable(name):{width}}  {readable(role)}" for name, role in self.roles.items()),
            ]
        )


def estimate(job: Job, resources: Resources) -> Estimate:
    source, first = job.source, job.roles.targets[0].name
    rows = min(_SAMPLED_ROWS, _SAMPLED_VALUES // (len(job.roles.features) + 1))
    sample = source.sample(_SAMPLED_GROUPS, rows // max(1, min(len(source.row_groups), _SAMPLED_GROUPS)) or 1)
    survey = replace(job, source=sample, settings=replace(job.settings, sample=None)).survey(resources, INLINE)
    labelled = (job.sample or source).rows * survey.labels.rows // sample.rows or 1
    surveyed, shares = SurveyedJob(job, replace(survey, labels=survey.labels._replace(rows=labelled))), {}
    if classes := surveyed.targets[0].classes:
        keys = (CategoryCodec(classes).encode(batch[first]) for batch in sample.batches([first]))
        names = to_texts(classes)
        counts = np.sum([np.bincount(each, minlength=len(classes) + 1)[1:] for each in keys], axis=0)
        shares = {names[label]: float(counts[label] / counts.sum()) for label in np.argsort(-counts, kind="stable")}
    roles = {
        column.name: f"categorical, {codec.largest:,} values" if column.categorical else f"numeric, {column.dtype}"
        for column, codec in surveyed.codecs.items()
    }
    return Estimate(
        len(source.files),
        source.rows,
        sample.rows,
        ", ".join(target.name for target in surveyed.targets),
        shares,
        roles | {name: f"left out ({reason})" for name, reason in surveyed.left_out.items()},
        resources.memory,
        resources.threads,
        labelled <= surveyed.plan(resources).class_list_rows,
        *scratch_bytes(labelled, surveyed.problem),
    )

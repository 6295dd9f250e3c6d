"""How a method is run: with which minimiser, on which workers, and on one model or at many signal points."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING, Annotated, Literal, TypedDict

from hepstat_cli.api.inputs.options import ReadingOptions
from hepstat_cli.api.options.access import only_with, refuse
from hepstat_cli.api.options.cores import CoreOptions
from hepstat_cli.api.options.declare import Option, positive, section
from hepstat_cli.api.points.options import PointOptions, TheoryOptions
from hepstat_cli.api.writing import CONSOLE, OutputOptions, protect_inputs
from hepstat_cli.document import Document
from hepstat_cli.document.results import Record
from hepstat_cli.errors import UsageError, option
from hepstat_cli.parallel.local import local_workers
from hepstat_cli.parallel.map import using
from hepstat_cli.spec.grid import SignalGrid

if TYPE_CHECKING:
    from hepstat_cli.inference.points import Batch
    from hepstat_cli.likelihood import Likelihood


@section("Fitting")
class MinimizerOptions(TypedDict, total=False):
    minimizer: Annotated[
        Literal["newton", "minuit"],
        Option("What finds each minimum; minuit is a slower cross-check.", default="newton"),
    ]


@section("Parallel work")
class ParallelOptions(CoreOptions, total=False):
    scheduler: Annotated[str | None, Option("Work on the Dask cluster at tcp://HOST:PORT.", "ADDRESS")]
    worker_timeout: Annotated[
        float, Option("Give up this long after the cluster loses its last worker.", "SECONDS", 60.0, positive)
    ]


class JobOptions(ParallelOptions, OutputOptions, ReadingOptions):
    """The options of a command that reads a model, works on it in parallel, and writes a document."""


@contextmanager
def workers(options: JobOptions) -> Iterator[None]:
    """Run the parallel maps inside as the options say."""
    # Now, and not only after work that may take hours.
    protect_inputs(options)
    only_with(options, "worker_timeout", "scheduler")
    if (scheduler := options["scheduler"]) is None:
        with local_workers(options["jobs"], CONSOLE.get().progress):
            yield
        return
    if options["jobs"] is not None:
        cause = f"{option('jobs')} does not apply with {option('scheduler')}"
        raise UsageError(cause, "the cluster's workers do the work")
    if not scheduler.strip():
        raise UsageError(f"{option('scheduler')} needs an address such as tcp://HOST:8786")
    from hepstat_cli.parallel.cluster import Cluster

    with (
        closing(Cluster(scheduler, options["worker_timeout"])) as cluster,
        using(cluster, CONSOLE.get().progress),
    ):
        yield


class EvaluationOptions(PointOptions, JobOptions):
    """The options of every command that works on one model or on many."""


def evaluate(
    document: Document,
    options: EvaluationOptions,
    name: str,
    task: Callable[["Likelihood"], Record],
    batch: "Batch | None" = None,
) -> Document:
    """The document with the task's result, called `name`.

    A limit or a significance carries on the document's scan, since neither means anything while the
    scanned parameter floats. A fit does, and is scanned only on request. `batch` is a faster way
    to do the task at many points of a scan.
    """
    if name != "limit":
        refuse(options, TheoryOptions, "here; it is for hepstat limit")
    with workers(options):
        if options["scan"] or isinstance(document.spec, SignalGrid) or (document.points and name != "fit"):
            from hepstat_cli.api.points.each_point import at_each_point

            return at_each_point(document, options, name, task, batch)
        refuse(options, PointOptions, f"without {option('scan')} or a grid of signal points")
        return document.with_result(task(document.likelihood()))

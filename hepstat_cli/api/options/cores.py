"""The option for this machine's cores, which commands that only read many files have too."""

from typing import Annotated, TypedDict

from hepstat_cli.api.options.declare import Option, between, section


@section("Parallel work")
class CoreOptions(TypedDict, total=False):
    jobs: Annotated[
        int | None,
        Option(
            "Use N processes; 0 for all cores. Default: up to 8, for long work.",
            check=between(0, 1024),
            alias="j",
        ),
    ]
    j: int | None

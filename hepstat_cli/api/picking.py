"""Refusing the name of a table that a command will not have, before its work would be lost."""

from typing import Any

from hepstat_cli import journal
from hepstat_cli.document import Document
from hepstat_cli.errors import UsageError, listed, option
from hepstat_cli.report.catalogue import table_names
from hepstat_cli.report.table_names import needed_option, possible_tables, split_table_name

# These keep no result of their inputs.
_START_AFRESH = ("combine", "propagate")


def check_table(command: str, options: Any) -> None:
    """Unless the command's own result can have the table, its input must, which is known once it is read."""
    owner, name = split_table_name(options["table"])
    own = possible_tables(command, options)
    if owner in ("", command, name) and name in own:
        return

    def require_in(found: list[tuple[str, str]]) -> None:
        found = [(result, each) for result, each in found if result != command]
        if any(owner in ("", result) and each == name for result, each in found):
            return
        names = dict.fromkeys([*own, *(each for _, each in found)])
        advice = f"the tables here can be {listed(names, len(names))}"
        if needed := needed_option(command, name):
            advice = f"it needs {option(*needed) if needed[1] else option(needed[0])}"
        elif name in possible_tables("fit", {"derive": None}):
            advice = f"it is one of a fit; {advice}"
        raise UsageError("there is no such table", advice, option("table", options["table"]))

    def on_model(document: Document) -> None:
        require_in(table_names(document))

    def on_first_of_two(_: Document) -> None:
        # A comparison keeps the results of its second input.
        journal.current().on_model = on_model

    if command in _START_AFRESH:
        require_in([("model", each) for each in possible_tables("model", options)] * (command == "combine"))
    else:
        journal.current().on_model = on_first_of_two if command == "compare" else on_model

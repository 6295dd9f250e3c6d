"""What the RooFit workspaces of a file hold, as tables. No model has to be chosen or translated for them."""

from collections.abc import Iterable

from msgspec.structs import replace

from hepstat_cli.errors import listed, option
from hepstat_cli.readers.files import InputFile
from hepstat_cli.readers.roofit.graph import (
    RooCategory,
    RooFitWorkspace,
    RooModelConfig,
    RooNode,
    RooVariable,
)
from hepstat_cli.readers.roofit.stored import read_workspace, workspace_paths
from hepstat_cli.readers.root.objects import RootFile
from hepstat_cli.report.table import Cell, Table, with_error

_ROWS_ON_A_TERMINAL = 30
_NAMES_IN_A_CELL = 6
# Beside longer names, a column of servers would break names across lines.
_SHORT_NAME = 24


def contents_of(file: InputFile) -> list[Table]:
    """The tables of the workspace that `file.object` names, or of all; none if there is no workspace."""
    if file.kind == "hs3":
        from hepstat_cli.readers.roofit.hs3.workspace import read_hs3

        return workspace_tables(read_hs3(file), "HS3")
    root = RootFile(file)
    paths = workspace_paths(root)
    if file.object:
        paths = [file.object] if root.class_of(file.object) == "RooWorkspace" else []
    return [table for path in paths for table in workspace_tables(read_workspace(root, path), path)]


def workspace_tables(workspace: RooFitWorkspace, path: str) -> list[Table]:
    """A table for each kind of content that it has."""
    nodes, tops = list(workspace.nodes.values()), set(workspace.top_pdfs())
    pdfs = sorted((each for each in nodes if each.is_pdf), key=lambda pdf: pdf not in tops)
    functions = [
        each for each in nodes if not each.is_pdf and not isinstance(each, RooVariable | RooCategory)
    ]
    variables = [each for each in nodes if isinstance(each, RooVariable) and each.kind != "RooConstVar"]
    categories = [each for each in nodes if isinstance(each, RooCategory)]
    has_room = all(len(each.name) <= _SHORT_NAME for each in nodes)
    tables = [
        *(_table(f"ModelConfig {n!r}", "Role,Names", _roles(each)) for n, each in workspace.configs.items()),
        _table(
            "datasets",
            "Name,Class,Rows,Events,Variables",
            ([e.name, e.kind, e.rows, e.total, _names(e.variables)] for e in workspace.datasets.values()),
        ),
        _table("pdfs", "Name,Class,Depends on,Top", ([*_node(e, has_room), _yes(e in tops)] for e in pdfs)),
        _table("functions", "Name,Class,Depends on", (_node(each, has_room) for each in functions)),
        _table("variables", "Name,Value,Lower,Upper,Constant,Named ranges", map(_variable, variables)),
        _table("categories", "Name,States", ([each.name, _names(each.states)] for each in categories)),
        _table("snapshots", "Name,Variables", ([n, len(each)] for n, each in workspace.snapshots.items())),
        _table("named sets", "Name,Members", ([name, len(each)] for name, each in workspace.sets.items())),
        _table("other objects", "Name,Class", ([name, kind] for name, kind in workspace.others.items())),
    ]
    filled = [Table.of_columns(f"Workspace {path}: {title}", columns) for title, columns in tables if columns]
    return filled or [Table.of_quantities(f"Workspace {path}", {"Objects": 0})]


def shortened(table: Table) -> Table:
    """Its first rows, for a terminal."""
    if (more := len(table.rows) - _ROWS_ON_A_TERMINAL) <= 0:
        return table
    note = f"{option('format', 'markdown')} lists {more} more."
    return replace(table, rows=table.rows[:_ROWS_ON_A_TERMINAL], notes=[note])


def _table(title: str, headings: str, rows: Iterable[list[Cell]]) -> tuple[str, dict[str, tuple[Cell, ...]]]:
    return title, dict(zip(headings.split(","), zip(*rows, strict=True), strict=False))


def _names(names: Iterable[str]) -> str | None:
    return listed(names, _NAMES_IN_A_CELL) or None


def _yes(is_so: bool) -> str | None:
    return "yes" if is_so else None


def _node(node: RooNode, with_servers: bool) -> list[Cell]:
    servers = _names(each.name for each in node.servers()) if with_servers else None
    return [node.name, node.kind.rpartition("HistFactory::")[2], servers]


def _variable(variable: RooVariable) -> list[Cell]:
    ends: list[Cell] = [end if abs(end) < 1e300 else None for end in (variable.low, variable.high)]
    if variable.binning.ends:
        ends = [each.name for each in variable.binning.ends]
    has_error = variable.error is not None and abs(variable.value) + variable.error < 1e300
    value = with_error(variable.value, variable.error if has_error else None)
    return [variable.name, value, *ends, _yes(variable.is_constant), _names(variable.ranges)]


def _roles(config: RooModelConfig) -> list[list[Cell]]:
    roles = {
        "Pdf": config.pdf,
        "Parameters of interest": _names(config.pois),
        "Observables": _names(config.observables),
        "Nuisance parameters": _names(config.nuisance_parameters),
        "Global observables": _names(config.global_observables),
        "Conditional observables": _names(config.conditional_observables),
        "External constraints": _names(config.external_constraints),
        "Prior": config.prior,
        "Snapshot": config.snapshot,
    }
    return [[role, names] for role, names in roles.items() if names or role == "Pdf"]

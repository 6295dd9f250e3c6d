"""A decoded RooDataSet or RooDataHist as a `RooDataset`."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from hepstat_cli.errors import InputError
from hepstat_cli.numerics.arrays import Array
from hepstat_cli.readers.roofit.graph import RooCategory, RooDataset, RooNode, RooVariable, bin_centres
from hepstat_cli.readers.root.buffer import MAX_OBJECTS, Stored
from hepstat_cli.readers.root.container import MAX_OBJECT_BYTES, DamageError
from hepstat_cli.readers.root.objects import RootFile

Variables = dict[str, RooVariable | RooCategory]

_LEAF_TYPES = {"TLeafD": ">f8", "TLeafF": ">f4", "TLeafI": ">i4", "TLeafB": "i1", "TLeafO": "?"}


def collected(collection: Stored | None) -> list[Stored]:
    """What a RooArgSet, a RooArgList or a proxy of either holds."""
    return [] if collection is None else list(collection["_list"].items)


def dataset_from(data: Stored, root: RootFile, node_of: Callable[[Stored], RooNode]) -> RooDataset:
    clones = [node_of(each) for each in collected(data["_vars"])]
    variables = {each.name: each for each in clones if isinstance(each, RooVariable | RooCategory)}
    found = RooDataset(data.name, variables, {}, title=data["@title"], is_binned=data.is_a("RooDataHist"))
    for each in map(node_of, collected(data.get("_globalObservables"))):
        if isinstance(each, RooVariable):
            found.global_observables[each.name] = each.value
    if found.is_binned:
        _fill_bins(found, data)
    else:
        columns, found.weights = _events(data, variables, root)
        if data.get("_wgtVar"):
            variables.pop(data["_wgtVar"].name, None)
        found.columns = {name: columns[name] for name in variables}
    return found


def _fill_bins(found: RooDataset, data: Stored) -> None:
    shape, weights, squares = found.shape, data["_wgt"], data["_sumw2"]
    if weights is None:
        # A class that was made without bins, and has yet to be given any.
        found.weights, found.columns = np.empty(0), {name: np.empty(0) for name in found.variables}
        return
    if math.prod(shape) != weights.size:
        raise DamageError(f"the weights of {found.name[:40]!r} do not fit its bins")
    _refuse_huge(found.name, weights.size * len(shape))
    found.weights, found.sumw2 = weights.astype(float), None if squares is None else squares.astype(float)
    own = found.variables.values()
    axes = tuple(
        tuple(each.states.values()) if isinstance(each, RooCategory) else each.binning for each in own
    )
    found.columns = dict(zip(found.variables, bin_centres(axes), strict=True))


def _events(data: Stored, variables: Variables, root: RootFile) -> tuple[dict[str, Array], Array | None]:
    # Before ROOT 5.26 a dataset was its own store.
    store = data.get("_dstore") or data
    if store.kind != "RooCompositeDataStore":
        return _store(store, root)
    index, owned = (
        store["_indexCat"].name,
        data["_ownedComponents"].items if data.get("_ownedComponents") else {},
    )
    if any(each.is_a("RooDataHist") for each in owned.values()):
        raise InputError(f"the RooDataSet {data.name!r} links histograms", "import them as one RooDataHist")
    if len(set(stores := store["_dataMap"].items.values())) < len(stores):
        raise DamageError("two states of a dataset share their events")
    parts, sizes, rows = {}, [], 0
    for state, each in store["_dataMap"].items.items():
        parts[state] = _store(each, root)
        sizes.append(len(next(iter(parts[state][0].values()), ())))
        rows += sizes[-1]
        _refuse_huge(data.name, rows * max(len(variables), len(parts[state][0])))
    for each, size in zip(stores, sizes, strict=True):
        if size and not each.get("_wgtVar") and each.get("_sumWeight", size) != size:
            cause = f"the dataset {data.name!r} lost the weights of its linked parts when RooFit copied it"
            raise InputError(cause, "make it with WeightVar, or with Import in place of Link")
        if each.get("_wgtVar"):
            variables.pop(each["_wgtVar"].name, None)
    joined = {}
    for name, variable in variables.items():
        # A part lacks the observables of the others.
        default = variable.index if isinstance(variable, RooCategory) else variable.value
        filled = [
            np.broadcast_to(state if name == index else columns.get(name, default), size)
            for (state, (columns, _)), size in zip(parts.items(), sizes, strict=True)
        ]
        joined[name] = np.concatenate([np.empty(0), *filled])
    weights = [each for _, each in parts.values()]
    if all(each is None for each in weights):
        return joined, None
    return joined, np.concatenate(
        [np.ones(n) if w is None else w for w, n in zip(weights, sizes, strict=True)]
    )


def _store(store: Stored, root: RootFile) -> tuple[dict[str, Array], Array | None]:
    """The columns of one store, and its weights."""
    columns = _vectors(store) if store.kind == "RooVectorDataStore" else _branches(store, root)
    if len({len(each) for each in columns.values()}) > 1:
        raise DamageError("the columns of a dataset differ in length")
    return columns, columns[store["_wgtVar"].name] if store.get("_wgtVar") else None


def _vectors(store: Stored) -> dict[str, Array]:
    reals = (*store["_realStoreList"].items, *store["_realfStoreList"].items)
    columns = {each["_nativeReal"].name: each["_vec"].items for each in reals}
    for each in store["_catStoreList"].items:
        states = each["_vec"].items
        columns[each["_cat"].name] = [one["_value"] for one in states] if isinstance(states, list) else states
    _refuse_huge(store.name, sum(map(len, columns.values())))
    return {name: np.array(values, float) for name, values in columns.items()}


def _branches(store: Stored, root: RootFile) -> dict[str, Array]:
    if (tree := store.get("_tree")) is None:
        title = store["@title"].replace(" ", "_").replace("-", "_")
        tree = root.stored(f"RooTreeDataStore_{store.name}_{title}")
    branches = {each.name: each for each in tree["fBranches"].items if each is not None}
    variables = collected(store.get("_varsww") or store["_vars"])
    _refuse_huge(store.name, int(tree["fEntries"]) * len(variables))
    columns = {}
    for each in variables:
        name = _branch_name(each)
        branch = branches.get(f"{name}_idx") if each.is_a("RooAbsCategory") else None
        columns[each.name] = _entries(branch or branches[name], int(tree["fEntries"]), root)
    return columns


def _branch_name(variable: Stored) -> str:
    """As RooAbsArg::cleanBranchName makes it."""
    name = str(variable["_stringAttrib"].items.get("BranchName", variable.name))
    return name.translate(str.maketrans("/-+*[]()", "DMPXLRLR"))


def _entries(branch: Stored, count: int, root: RootFile) -> Array:
    """Those of a branch with one number in each: first its baskets under keys, then any embedded in it."""
    dtype, written = np.dtype(_LEAF_TYPES[branch["fLeaves"].items[0].kind]), branch["fWriteBasket"]
    embedded, pieces, size = branch["fBaskets"].items, list[Any](), 0
    for number in range(min(written + 1, MAX_OBJECTS)):
        if size >= count * dtype.itemsize:
            break
        if number < len(embedded) and embedded[number] is not None:
            pieces.append(embedded[number].items.tobytes())
        else:
            pieces.append(root.container.unpacked(root.container.key_at(int(branch["fBasketSeek"][number]))))
        size += len(pieces[-1])
    if size != count * dtype.itemsize:
        raise DamageError(f"the branch {branch.name[:40]!r} does not hold one number for each event")
    return np.frombuffer(b"".join(pieces), dtype).astype(float)


def _refuse_huge(name: str, numbers: int) -> None:
    if 8 * numbers > MAX_OBJECT_BYTES:
        raise InputError(
            f"the dataset {name[:80]!r} is larger than the limit of {MAX_OBJECT_BYTES >> 30} GiB"
        )

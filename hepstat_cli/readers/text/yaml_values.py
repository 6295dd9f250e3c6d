"""YAML, built from the parser's events: that is faster than `yaml.load`, and bounds depth and aliases."""

from collections.abc import Callable
from typing import Any

import yaml

from hepstat_cli.errors import InputError
from hepstat_cli.readers.files import MAX_NESTING, InputFile

# Each is given the event that starts the value, and a collection its items too. Keys and values alternate.
ScalarMaker = Callable[[Any], Any]
CollectionMaker = Callable[[Any, list[Any]], Any]


def yaml_documents(
    file: InputFile, scalar: ScalarMaker, sequence: CollectionMaker, mapping: CollectionMaker, most: int
) -> list[Any]:
    """The documents in a file. It may hold `most` values, with aliases counted each time they are used."""
    items: list[Any] = []
    # For each open list or mapping: its first event, the count of values before it, and the items around it.
    outer: list[tuple[Any, int, list[Any]]] = []
    anchors: dict[str | None, tuple[Any, int]] = {}
    count = 0

    def fault(cause: str, mark: Any, advice: str = "") -> InputError:
        return InputError(cause, advice, file.name + (f": line {mark.line + 1}" if mark else ""))

    try:
        for event in yaml.parse(file.text(), getattr(yaml, "CBaseLoader", yaml.BaseLoader)):
            if (count := count + 1) > most or len(outer) > MAX_NESTING:
                raise fault(f"past the limit of {most} values or {MAX_NESTING} levels", event.start_mark)
            if isinstance(event, yaml.ScalarEvent):
                items.append(scalar(event))
                anchors[event.anchor] = items[-1], 0
            elif isinstance(event, yaml.CollectionStartEvent):
                outer.append((event, count, items))
                items = []
            elif isinstance(event, yaml.CollectionEndEvent):
                first, start, around = outer.pop()
                whole = (sequence if isinstance(event, yaml.SequenceEndEvent) else mapping)(first, items)
                (items := around).append(whole)
                anchors[first.anchor] = whole, count - start
            elif isinstance(event, yaml.AliasEvent):
                if event.anchor not in anchors:
                    raise fault(f"the alias *{event.anchor} has no anchor before it", event.start_mark)
                items.append(anchors[event.anchor][0])
                count += anchors[event.anchor][1]
    except yaml.YAMLError as error:
        problem = getattr(error, "problem", "a control character")
        problem += ", such as a tab or a backquote" * problem.endswith("cannot start any token")
        raise fault(f"not valid YAML ({problem})", getattr(error, "problem_mark", None)) from None
    return items

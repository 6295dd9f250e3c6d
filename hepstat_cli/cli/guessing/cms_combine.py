"""Those options of CMS Combine that mean something only together."""

_WITH_VALUES = (
    "-t", "--expectSignal", "--run", "--rMin", "--rMax", "--setParameters", "--freezeParameters",
    "--freezeNuisanceGroups", "--setParameterRanges", "--LHCmode",
)  # fmt: skip
_LHC_MODES = {"LHC-feldman-cousins": "belt", "LHC-significance": "significance"}


def translated(command: str, words: list[str], is_whole: bool) -> tuple[str, list[str]]:
    """With hepstat's options for Combine's. If the line `is_whole` Combine's, -n and -s are its own too."""
    flags = (*_WITH_VALUES, *(("-n", "--name", "-s", "--toys", "-v") if is_whole else ()))
    theirs, ours, rest = dict[str, str](), list[str](), iter(words)
    for word in rest:
        flag, equals, value = ("-t", "=", "-1") if word == "-t-1" else word.partition("=")
        if flag in flags:
            theirs[flag] = value if equals else next(rest, "")
        else:
            ours.append(word)
    toys, signal = theirs.get("-t") or theirs.get("--toys"), theirs.get("--expectSignal")
    is_asimov = toys == "-1" or theirs.get("--run") == "blind" or (signal is not None and not toys)
    if is_asimov:
        ours += ["--asimov", signal or "0"]
    elif toys and (is_whole or command == "toys"):
        # There it is the number of pseudo-data sets that the method is run on.
        command, ours = "toys", [*ours, "--toys", toys, *(["--inject", f"r={signal}"] if signal else [])]
    elif toys:
        ours += ["--toys", toys]
    if "-s" in theirs:
        ours += ["--seed", theirs["-s"]]
    if theirs.keys() & {"--rMin", "--rMax"}:
        ours += ["--range", f"r={theirs.get('--rMin', '')}:{theirs.get('--rMax', '')}"]
    for each in filter(None, theirs.get("--setParameterRanges", "").split(":")):
        ours += ["--range", each.replace(",", ":")]
    values = dict(each.partition("=")[::2] for each in theirs.get("--setParameters", "").split(",") if each)
    frozen = f"{theirs.get('--freezeParameters', '')},{theirs.get('--freezeNuisanceGroups', '')}"
    for name in filter(None, frozen.replace("allConstrainedNuisances", "systematics").split(",")):
        ours += ["--fix", f"{name}={values.pop(name)}" if name in values else name]
    for name, value in values.items():
        # Without Asimov data, any other value is only where a fit starts.
        if name.startswith("mask_"):
            ours += ["--mask", name.removeprefix("mask_")] * (value != "0")
        elif is_asimov:
            ours += ["--inject", f"{name}={value}"]
    return _LHC_MODES.get(theirs.get("--LHCmode", ""), command), ours

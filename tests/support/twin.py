"""A slow, obvious copy of the binned likelihood, on plain JSON, and random workspaces to feed it."""

import math

import msgspec
import numpy as np
from scipy import stats
from scipy.interpolate import BPoly

from hepstat_cli.likelihood.compile import compile_model
from hepstat_cli.spec.workspace import Workspace


def compiled(workspace):
    return compile_model(msgspec.convert(workspace, Workspace))


def modifier(name, kind, data=None, **extra):
    return {"name": name, "type": kind, "data": data, **extra}


def sample(name, data, *modifiers, **extra):
    return {"name": name, "data": list(data), "modifiers": list(modifiers), **extra}


def workspace(channels, parameters=(), poi="mu", **config):
    """`channels` maps a name to its data, then its samples."""
    return {
        "channels": [{"name": name, "samples": list(rest)} for name, (_, *rest) in channels.items()],
        "observations": [{"name": name, "data": list(data)} for name, (data, *_) in channels.items()],
        "measurements": [{"name": "m", "config": {"poi": poi, "parameters": list(parameters), **config}}],
        "version": "1.0.0",
    }


def signal(data, *modifiers):
    return sample("signal", data, modifier("mu", "normfactor"), *modifiers)


def smooth_sign(x):
    return (15 * x - 10 * x**3 + 3 * x**5) / 8 if abs(x) < 1 else math.copysign(1, x)


def rate(alpha, hi, lo, interpolation="code4"):
    up, down = math.log(hi), math.log(lo)
    if interpolation == "combine":
        return math.exp(alpha * ((up - down) / 2 + smooth_sign(2 * alpha) * (up + down) / 2))
    if abs(alpha) >= 1 or interpolation == "code1":
        return hi**alpha if alpha > 0 else lo**-alpha
    # The quintic through both ends, plus the sextic term that vanishes there and makes f(0) = 1.
    ends = BPoly.from_derivatives([-1, 1], [[lo, -lo * down, lo * down**2], [hi, hi * up, hi * up**2]])
    return float(ends(alpha) + (1 - ends(0)) * (1 - alpha**2) ** 3)


def template(one, values):
    nominal, morph = np.array(one["data"]), one.get("morph", "linear")
    shift = np.zeros(len(nominal))
    for m in one["modifiers"]:
        if m["type"] == "histosys":
            hi, lo = np.array(m["data"]["hi_data"]), np.array(m["data"]["lo_data"])
            u, d = (
                (np.log(hi / nominal), np.log(lo / nominal))
                if morph == "log"
                else (hi - nominal, lo - nominal)
            )
            a = m.get("scale", 1) * values[m["name"]]
            shift += a / 2 * ((u - d) + smooth_sign(a / m.get("blend", 1)) * (u + d))
    if morph == "linear":
        return nominal + shift
    moved = nominal * np.exp(shift) if morph == "log" else np.maximum(nominal + shift, 0)
    return moved if morph == "floored" else moved * nominal.sum() / moved.sum()


def yields(channel, values):
    """Each sample's yields, and the additive errors as one more row."""
    rows, additive = [], {}
    bins = range(len(channel["samples"][0]["data"]))
    for one in channel["samples"]:
        factor, per_bin = 1.0, np.ones(len(bins))
        for m in one["modifiers"]:
            if m["type"] in ("normfactor", "lumi"):
                factor *= values[m["name"]]
            elif m["type"] == "normsys":
                factor *= rate(values[m["name"]], **m["data"], interpolation=m.get("interpolation", "code4"))
            elif m["type"] in ("staterror", "shapesys", "shapefactor"):
                per_bin *= [values[f"{m['name']}[{b}]"] for b in bins]
            elif m["type"] == "binfactors":
                per_bin *= [values[name] if name else 1 for name in m["data"]]
        for m in one["modifiers"]:
            if m["type"] == "additive_error":
                additive[m["name"]] = additive.get(m["name"], 0) + (factor * np.array(m["data"])) ** 2
        rows.append(factor * per_bin * template(one, values))
    extra = sum(
        (np.sqrt(v) * [values[f"{k}[{b}]"] for b in bins] for k, v in additive.items()), np.zeros(len(bins))
    )
    return np.array([*rows, extra])


def log_poisson(count, mean):
    return count * math.log(mean) - mean - math.lgamma(count + 1)


def twice_nll(spec, values):
    """−2 ln L with all constants. `values` holds derived quantities too."""
    total, unit_gaussians = 0.0, set()
    observed = {each["name"]: each["data"] for each in spec["observations"]}
    for channel in spec["channels"]:
        means = yields(channel, values).sum(axis=0)
        total += sum(map(log_poisson, observed[channel["name"]], means))
        pooled = {}
        for one in channel["samples"]:
            for m in one["modifiers"]:
                if m["type"] in ("normsys", "histosys"):
                    unit_gaussians.add(m["name"])
                elif m["type"] == "additive_error":
                    unit_gaussians.update(f"{m['name']}[{b}]" for b in range(len(means)))
                elif m["type"] == "staterror":
                    pooled.setdefault(m["name"], []).append((one["data"], np.square(m["data"])))
                elif m["type"] == "shapesys":
                    for b, tau in enumerate(np.square(np.divide(one["data"], m["data"]))):
                        total += log_poisson(tau, tau * values[f"{m['name']}[{b}]"])
        for name, parts in pooled.items():
            nominal, variance = np.sum(parts, axis=0)
            gammas = [values[f"{name}[{b}]"] for b in range(len(means))]
            total += stats.norm.logpdf(1, gammas, np.sqrt(variance) / nominal).sum()
    total += sum(stats.norm.logpdf(values[name]) for name in unit_gaussians)
    for settings in spec["measurements"][0]["config"]["parameters"]:
        if settings["name"] == "lumi":
            total += stats.norm.logpdf(settings["auxdata"][0], values["lumi"], settings["sigmas"][0])
    return -2 * total


def random_workspace(seed, extended=False, shared_factor=True):
    """Three channels with all seven modifiers; `extended` adds what datacards need."""
    rng = np.random.default_rng(seed)
    channels = {}
    for name, bins in (("SR", 3), ("CR", 3), ("VR", int(rng.integers(1, 6)))):
        samples = []
        for number in range(int(rng.integers(3, 5))):
            nominal = rng.uniform(20, 90, bins) if number else rng.uniform(1, 14, bins)
            modifiers = [modifier("lumi", "lumi")] if number != 1 else []
            for source in rng.choice(5, 3, replace=False):
                if rng.random() < 0.8:
                    factors = {"hi": rng.uniform(1.0, 1.2), "lo": rng.uniform(0.85, 1.0)}
                    how = {"interpolation": "combine"} if extended and rng.random() < 0.5 else {}
                    modifiers.append(modifier(f"s{source}", "normsys", factors, **how))
                if rng.random() < 0.6:
                    tilt = rng.normal(0, 0.05, bins)
                    lo = nominal * (1 - tilt * rng.uniform(0.6, 1.4, bins))
                    shapes = {"hi_data": (nominal * (1 + tilt)).tolist(), "lo_data": lo.tolist()}
                    how = {"scale": 0.7, "blend": 0.5} if extended and rng.random() < 0.3 else {}
                    modifiers.append(modifier(f"s{source}", "histosys", shapes, **how))
            errors = (nominal * rng.uniform(0.03, 0.15, bins)).tolist()
            if number == 0:
                modifiers.append(modifier("mu", "normfactor"))
            else:
                modifiers.append(modifier(f"stat_{name}", "staterror", errors))
            if number == 1:
                modifiers.append(modifier("k", "normfactor"))
                modifiers.append(modifier(f"sideband_{name}", "shapesys", errors))
                if name != "VR" and shared_factor:
                    modifiers.append(modifier("free", "shapefactor"))
            if extended and number in (0, 2):
                modifiers += [modifier(f"pool_{name}", "additive_error", errors), modifier("f", "normfactor")]
            if extended and number == 2:
                modifiers.append(modifier(f"own_{name}", "additive_error", errors))
            morph = (
                {"morph": str(rng.choice(["linear", "floored", "renormalised", "log"]))} if extended else {}
            )
            samples.append(sample(f"p{number}", nominal.tolist(), *modifiers, **morph))
        total = np.sum([each["data"] for each in samples], axis=0)
        channels[name] = (rng.poisson(total).astype(float).tolist(), *samples)
    lumi = {"name": "lumi", "auxdata": [1.0], "sigmas": [0.03], "inits": [1.0], "bounds": [[0.5, 1.5]]}
    formulas = {"derived": {"f": "sqrt(g) * exp(0.1 * s1)", "g": "(1 + k * k) / 2"}} if extended else {}
    return workspace(channels, [lumi], **formulas)


def named(likelihood, x):
    """A point by name, with the derived quantity of `random_workspace`."""
    values = dict(zip(likelihood.parameters.names, x, strict=True))
    return values | {"f": math.sqrt((1 + values.get("k", 1) ** 2) / 2) * math.exp(0.1 * values.get("s1", 0))}

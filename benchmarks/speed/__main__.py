"""Time jhdbm beside its peers, and each operation at three sizes. No data files are needed."""

import argparse
import json
import warnings
from pathlib import Path

import jax
import numpy as np
from matplotlib.figure import Figure

from benchmarks.speed import operations, races
from benchmarks.speed.timing import Job, flops_per_second, race
from jhdbm import hdp

SIZES = 130, 700, 7000


def record(name: str, work: Job, times: np.ndarray, products: float, **more: object) -> dict:
    seconds, floor = np.median(times), 2 * products / flops_per_second()
    compiling = max(work.first_seconds - seconds * work.per, 0)
    line = f"{name:<58}{1e3 * seconds:>10.2f} ms  compile {compiling:>4.1f} s"
    print(f"{line}{work.megabytes:>7.0f} MB", f" floor {1e3 * floor:.2f} ms" * bool(floor))
    figures = {"seconds": seconds, "compile_seconds": compiling, "megabytes": work.megabytes}
    return {"name": name, **figures, "floor_seconds": floor, **more}


def against(name: str, ours: Job, products: float, others: dict[str, Job]) -> dict:
    """Our time, and for each other job its own and the median of the rounds' ratios."""
    times, *theirs = race([ours, *others.values()], rounds=7, pause=0.2)
    ratios = {
        other: {"seconds": np.median(each), "ratio": np.median(each / times)}
        for other, each in zip(others, theirs, strict=True)
    }
    result = record(name, ours, times, products, others=ratios)
    for other, each in ratios.items():
        print(f"    {other}: {1e3 * each['seconds']:.2f} ms, {each['ratio']:.2f} x ours")
    return result


def at_each_size(*entries: tuple[str, Job, float]) -> list[dict]:
    """One operation at all of `SIZES`, and how it grows over the last factor of ten."""
    names, jobs, products = zip(*entries, strict=True)
    times, name = race(jobs, rounds=3), names[0]
    results = [
        record(f"{name} [{rows}]", *each, operation=name, rows=rows)
        for rows, *each in zip(SIZES, jobs, times, products, strict=True)
    ]
    slower, larger = np.median(times[-1] / times[-2]), jobs[-1].megabytes / jobs[-2].megabytes
    print(f"    ten times the size: {slower:.1f} x the time, {larger:.1f} x the memory")
    return results


def picture(raced: list[dict], sized: list[dict]) -> Figure:
    figure = Figure(figsize=(18, 8), layout="constrained")
    left, right = figure.subplots(1, 2)
    ratios = {
        f"{r['name']} / {other}": each["ratio"]
        for r in raced
        for other, each in r["others"].items()
    }
    left.bar_label(left.barh(list(ratios), list(ratios.values())), fmt="%.2f")
    left.axvline(1, color="k", linewidth=1)
    left.set(xmargin=0.1, xlabel="the other's time, over jhdbm's")
    for rows in SIZES:
        times = {r["operation"]: 1e3 * r["seconds"] for r in sized if r["rows"] == rows}
        right.plot(list(times.values()), list(times), "o", label=f"size {rows}")
    right.set(xscale="log", xlabel="milliseconds")
    right.legend()
    for ax in (left, right):
        ax.invert_yaxis()
    return figure


def main() -> None:
    groups = [*races.GROUPS, *operations.GROUPS]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=groups, default=groups)
    parser.add_argument("--out", type=Path, default=Path("out/speed"))
    args, raced, sized = parser.parse_args(), [], []
    args.out.mkdir(parents=True, exist_ok=True)
    warnings.simplefilter("ignore", hdp.Full)
    device = f"{jax.devices()[0].device_kind}, JAX {jax.__version__}"
    print(f"{device}: {flops_per_second() / 1e9:.0f} GFLOP/s. Peers use float32 unless named.")
    for group in args.only:
        if group in races.GROUPS:
            raced += [against(*entry) for entry in races.GROUPS[group]()]
        else:
            for entries in zip(*map(operations.GROUPS[group], SIZES), strict=True):
                sized += at_each_size(*entries)
        jax.clear_caches()
    results = {"device": device, "flops": flops_per_second(), "races": raced, "operations": sized}
    (args.out / "speed.json").write_text(json.dumps(results, indent=1))
    picture(raced, sized).savefig(args.out / "speed.png")


if __name__ == "__main__":
    main()

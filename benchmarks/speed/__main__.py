"""Time jhdbm beside its peers, and each operation at three sizes. No data files are needed."""

import argparse
import json
import warnings
from pathlib import Path

import jax
from matplotlib.figure import Figure

from benchmarks.speed import operations, races
from benchmarks.speed.timing import Timing, flops_per_second
from jhdbm import hdp

SIZES = 130, 700, 7000


def record(name: str, timing: Timing, products: float, **more: object) -> dict:
    floor = 2 * products / flops_per_second()
    line = f"{name:<58}{1e3 * timing.seconds:>10.2f} ms  compile {timing.compile_seconds:>4.1f} s"
    print(
        f"{line}{timing.megabytes:>7.0f} MB",
        f" floor {1e3 * floor:.2f} ms" * bool(floor),
        flush=True,
    )
    return {"name": name, **timing._asdict(), "floor_seconds": floor, **more}


def picture(raced: list[dict], sized: list[dict]) -> Figure:
    figure = Figure(figsize=(16, 8), layout="constrained")
    left, right = figure.subplots(1, 2)
    ratios = {r["name"]: min(r["others"].values()) / r["seconds"] for r in raced if r["others"]}
    left.bar_label(left.barh(list(ratios), list(ratios.values())), fmt="%.2f")
    left.axvline(1, color="k", linewidth=1)
    left.set(xmargin=0.1, xlabel="time of the fastest other, over jhdbm's")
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
    print(f"{device}: {flops_per_second() / 1e9:.0f} GFLOP/s. Precision is float32 unless named.")
    for group in args.only:
        for name, timing, products, others in races.GROUPS.get(group, list)():
            raced.append(record(name, timing, products, others=others))
            for other, seconds in others.items():
                print(f"    {other}: {1e3 * seconds:.2f} ms, {seconds / timing.seconds:.2f} x ours")
        for rows in SIZES if group in operations.GROUPS else ():
            for name, timing, products in operations.GROUPS[group](rows):
                sized.append(
                    record(f"{name} [{rows}]", timing, products, operation=name, rows=rows)
                )
            jax.clear_caches()
    results = {"device": device, "flops": flops_per_second(), "races": raced, "operations": sized}
    (args.out / "speed.json").write_text(json.dumps(results, indent=1))
    picture(raced, sized).savefig(args.out / "speed.png")


if __name__ == "__main__":
    main()

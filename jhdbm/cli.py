"""The `jhdbm` command."""

import argparse
import math
from collections.abc import Sequence
from pathlib import Path

from jhdbm import demo


def main(argv: Sequence[str] | None = None) -> None:
    """Run the command line."""
    parser = argparse.ArgumentParser(prog="jhdbm", description="The HDP-DBM in JAX.")
    command = parser.add_subparsers(required=True, dest="command").add_parser(
        "demo", help="train on some classes and learn others from one example"
    )
    command.add_argument("--dataset", choices=["digits", "omniglot"], default="digits")
    command.add_argument(
        "--out", type=Path, default=Path("out"), help="where to write (default: out)"
    )
    command.add_argument(
        "--data", help="the folder that holds omniglot/ (default: $JHDBM_DATA, or download)"
    )
    command.add_argument("--effort", type=float, default=1.0, help="scales the length of training")
    command.add_argument("--seed", type=int, default=0)
    args = parser.parse_args(argv)
    if not 0 < args.effort < math.inf:
        command.error(f"expected --effort to be above 0, got {args.effort}")
    try:
        if args.dataset == "digits":
            problem = demo.digits(args.effort)
        else:
            problem = demo.omniglot(args.effort, args.data)
        demo.run(problem, args.out, args.seed)
    except (OSError, ValueError) as error:
        parser.exit(1, f"jhdbm: {error}\n")

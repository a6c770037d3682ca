"""Rerun the experiments of the SOAD or the ICENet paper, and write their tables and figures.

The same command goes on from where it stopped. docs/results.md describes the data folders.
"""

import argparse
import logging
from pathlib import Path

from benchmarks.papers import icenet, soad
from benchmarks.papers.bench import Bench
from benchmarks.papers.scales import SCALES
from octa_monai.errors import OctaError

PAPERS = {"soad": soad.rerun, "icenet": icenet.rerun}


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.papers", description=__doc__)
    parser.add_argument("paper", choices=PAPERS)
    parser.add_argument("--output", type=Path, required=True, help="a folder for the results and the work")
    parser.add_argument("--data", type=Path, help="your own data; by default a set is simulated")
    parser.add_argument("--scale", choices=SCALES, default="laptop")
    parser.add_argument("--seeds", type=int, choices=range(1, 11), default=3, metavar="1-10")
    parser.add_argument("--only", nargs="+", default=[], metavar="METHOD", help="work on these alone")
    parser.add_argument("--device", help="cpu, cuda or mps; by default the best one present")
    parser.add_argument("--values", choices=["linear", "power", "db", "log"], help="ICENet's --scale")
    parser.add_argument("--db-range", type=float, help="the dB that ICENet's log-scaled pictures span")
    options = vars(parser.parse_args(arguments))
    logging.basicConfig(format="%(asctime)s %(message)s", datefmt="%H:%M:%S")
    logging.getLogger("benchmarks").setLevel(logging.INFO)
    paper, scale = options.pop("paper"), SCALES[options.pop("scale")]
    try:
        PAPERS[paper](Bench(paper=paper, scale=scale, **options))
    except (OctaError, OSError) as error:
        raise SystemExit(f"error: {error}") from None


if __name__ == "__main__":
    main()

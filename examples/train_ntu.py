"""Trains on NTU RGB+D, or on any folder of NTU-format files, from Python."""

import argparse
import time

from pyg_skeleton.datasets import Splits
from pyg_skeleton.datasets.ntu import PROTOCOLS
from pyg_skeleton.models import NETWORKS
from pyg_skeleton.training import RECIPES, train
from pyg_skeleton.transforms import STREAMS


def parse_args() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="a folder of .skeleton files or official zips")
    parser.add_argument("--out", default=time.strftime("runs/%Y%m%d-%H%M%S"))
    parser.add_argument("--protocol", choices=PROTOCOLS, default="xsub60")
    parser.add_argument("--recipe", choices=RECIPES, default="gstn-ntu")
    parser.add_argument("--model", choices=NETWORKS)
    parser.add_argument("--stream", choices=STREAMS, nargs="+")
    parser.add_argument("--widths", type=int, nargs="+", help="channels of each block")
    for name in "--frames", "--epochs", "--batch-size", "--seed":
        parser.add_argument(name, type=int)
    for name in "--resume", "--overwrite":
        parser.add_argument(name, action="store_true")
    return parser.parse_args()


def main(args: argparse.Namespace) -> None:
    recipe = RECIPES[args.recipe].changed(
        network=args.model,
        streams=args.stream and tuple(args.stream),
        widths=args.widths,
        frames=args.frames,
        epochs=args.epochs,
        batch_size=args.batch_size,
        seed=args.seed,
    )
    data = Splits.open(args.data, args.protocol)
    run = train(data, args.out, recipe, resume=args.resume, overwrite=args.overwrite)
    print(f"Test accuracy: {run.metrics['accuracy']:.1%} ({data.description})")


if __name__ == "__main__":
    try:
        main(parse_args())
    except (OSError, ValueError) as error:
        raise SystemExit(f"error: {error}") from None

"""Trains a network on NTU RGB+D, or on any folder of NTU-format files."""

import argparse
from pathlib import Path

import torch
from safetensors.torch import save_file

import pyg_skeleton.transforms as T
from pyg_skeleton.datasets import NTU
from pyg_skeleton.datasets.ntu import PROTOCOLS
from pyg_skeleton.models import GSTN, NASTGCN, STGCN
from pyg_skeleton.training import Recipe, fit

MODELS = {"gstn": GSTN, "stgcn": STGCN, "nastgcn": NASTGCN}


def parse_args() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="a folder of .skeleton files or official zips")
    parser.add_argument("--protocol", choices=PROTOCOLS, default="xsub60")
    parser.add_argument("--model", choices=MODELS, default="gstn")
    parser.add_argument("--stream", choices=T.STREAMS, nargs="+", default=["joint"])
    parser.add_argument("--widths", type=int, nargs="+", help="channels of each block")
    parser.add_argument("--frames", type=int, default=64)
    parser.add_argument("--epochs", type=int, default=60)
    parser.add_argument("--batch-size", type=int, default=64)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--weights", type=Path, help="a new .safetensors file to save")
    args = parser.parse_args()
    if args.weights and (args.weights.exists() or not args.weights.parent.is_dir()):
        parser.error("--weights must be a new file in an existing folder")
    return args


def main(args: argparse.Namespace) -> None:
    normalize = [T.DropEmptyFrames(), T.Center(), T.AlignAxes()]
    augment = [T.RandomCrop((0.7, 1.0)), T.RandomRotate(17)]
    shape = [T.Resample(args.frames), T.Streams(*args.stream)]
    train_set = NTU(
        args.data, args.protocol, "train", T.Compose(normalize + augment + shape)
    )
    test_set = NTU(args.data, args.protocol, "test", T.Compose(normalize + shape))
    source = "generated data, not NTU RGB+D" if train_set.generated else args.protocol
    print(f"{len(train_set)} training and {len(test_set)} test clips ({source})")

    torch.manual_seed(args.seed)
    model = MODELS[args.model](
        train_set.layout,
        train_set.num_classes,
        in_channels=3 * len(args.stream),
        **({"widths": args.widths} if args.widths else {}),
    )
    recipe = Recipe(args.epochs, args.batch_size, seed=args.seed)
    result = fit(model, train_set, test_set, recipe)
    print(f"Test accuracy: {result.test.accuracy:.1%} ({source})")
    if args.weights:
        save_file(model.state_dict(), args.weights)


if __name__ == "__main__":
    try:
        main(parse_args())
    except (OSError, ValueError) as error:
        raise SystemExit(f"error: {error}") from None

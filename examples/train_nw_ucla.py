"""Trains a half-width GSTN on NW-UCLA, in minutes on a CPU."""

import argparse

import torch

import pyg_skeleton.transforms as T
from pyg_skeleton.datasets import NWUCLA
from pyg_skeleton.models import GSTN
from pyg_skeleton.training import Recipe, fit

FRAMES = 24
HALF_WIDTHS = (32, 32, 64, 64, 64, 128, 128, 128)


def parse_args() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="the all_sqe folder or its zip archive")
    parser.add_argument("--epochs", type=int, default=60)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument(
        "--develop", action="store_true", help="train on view 1 and score view 2"
    )
    return parser.parse_args()


def main(args: argparse.Namespace) -> None:
    train_views, test_views = ([1], [2]) if args.develop else ([1, 2], [3])
    normalize, resample = [T.Center(), T.NormalizeScale()], T.Resample(FRAMES)
    augment = [T.RandomRotate((30, 60, 10)), T.RandomFlip(), T.RandomScale((0.9, 1.1))]
    train_transform = T.Compose(
        [*normalize, T.RandomCrop((0.7, 1.0)), resample, *augment]
    )
    test_transform = T.Compose([*normalize, resample])
    train_set = NWUCLA(args.data, views=train_views, transform=train_transform)
    test_set = NWUCLA(args.data, views=test_views, transform=test_transform)

    torch.manual_seed(args.seed)
    model = GSTN(train_set.layout, train_set.num_classes, widths=HALF_WIDTHS)
    result = fit(model, train_set, test_set, Recipe(args.epochs, seed=args.seed))
    print(f"Accuracy on view {test_views[0]}: {result.test.accuracy:.1%}")


if __name__ == "__main__":
    try:
        main(parse_args())
    except (OSError, ValueError) as error:
        raise SystemExit(f"error: {error}") from None

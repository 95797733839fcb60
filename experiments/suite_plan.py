"""The data sets and recipes behind docs/accuracy.md."""

from itertools import product

from pyg_skeleton.training import Recipe

SETS = {
    "nw_ucla": "NW-UCLA",
    "msr_action3d": "MSR Action3D",
    "sfinge_clips": "SFINGE 3D",
    "penn_action": "Penn Action",
    "sbu": "SBU",
}
ABOUT = [
    [
        "NW-UCLA",
        "10 actions in 3D; the test is a new view",
        "1,020 / 464",
        "Wang, Nie, Xia, Wu and Zhu, 2014",
    ],
    [
        "MSR Action3D",
        "20 actions in 3D; odd against even subjects",
        "291 / 275",
        "Li, Zhang and Liu, 2010",
    ],
    [
        "SFINGE 3D",
        "13 hand gestures; the test clips are cut from recordings",
        "468 / 278",
        "Caputo, Giachetti and others, 2020",
    ],
    [
        "Penn Action",
        "15 sports in 2D pixels; the official split",
        "1,258 / 1,068",
        "Zhang, Zhu and Derpanis, 2013",
    ],
    [
        "SBU",
        "8 interactions of two people; folds 1 to 3 against 4 and 5",
        "163 / 119",
        "Yun, Honorio, Chattopadhyay, Berg and Samaras, 2012",
    ],
]
SHIPPED = "default", "accurate", "stgcn++"
RELEASE = "866b3dc"

PARTS = {
    "adjacency": "A",
    "learnable_mask": "B",
    "joint_encoding": "Joint encoding",
    "centrality_encoding": "Centrality encoding",
}
ABLATION_STEPS = 600
SMALL_GSTN = Recipe(
    network="gstn",
    streams=("joint", "joint_motion"),
    frames=12,
    steps=Recipe().steps,
    turn=45.0,
    tilt=20.0,
    roll=7.0,
    flip=False,
    batch_size=16,
)


def variant(qk_norm, *switches):
    arguments = {"widths": (32, 32), "heads": 2, "kernel_size": 5, "qk_norm": qk_norm}
    arguments |= dict(zip(PARTS, map(bool, switches), strict=True))
    name = f"gstn-{'norm' if qk_norm else 'paper'}-{''.join(map(str, switches))}"
    return name, SMALL_GSTN.changed(arguments=arguments)


# Half of all combinations, in which each part is on as often as off, whatever any two
# others are. So all runs count towards the effect of each part.
DESIGN = [own for own in product([1, 0], repeat=len(PARTS)) if sum(own) % 2 == 0]
ABLATION = dict([variant(False, *DESIGN[0]), *(variant(True, *own) for own in DESIGN)])

"""An articulated 25-joint body that performs a few of NTU's actions."""

from typing import NamedTuple

import numpy as np

from pyg_skeleton.layout import Layout

X, Y, Z = range(3)

# Each joint's parent and its offset at rest, in metres: y is up, the body faces
# -z, and its left is -x. The right side mirrors the left.
_REST = {
    "spine": ("pelvis", (0, 0.27, 0)),
    "thorax": ("spine", (0, 0.21, 0)),
    "neck": ("thorax", (0, 0.07, 0)),
    "head": ("neck", (0, 0.14, 0)),
    "left_shoulder": ("thorax", (-0.18, -0.03, 0)),
    "left_elbow": ("left_shoulder", (-0.03, -0.27, 0)),
    "left_wrist": ("left_elbow", (0, -0.24, 0)),
    "left_hand": ("left_wrist", (0, -0.07, 0)),
    "left_hand_tip": ("left_hand", (0, -0.07, 0)),
    "left_thumb": ("left_hand", (0, -0.02, -0.05)),
    "left_hip": ("pelvis", (-0.09, -0.02, 0)),
    "left_knee": ("left_hip", (0, -0.41, 0)),
    "left_ankle": ("left_knee", (0, -0.39, 0)),
    "left_foot": ("left_ankle", (0, -0.06, -0.12)),
}
_REST |= {
    joint.replace("left", "right"): (parent.replace("left", "right"), (-x, y, z))
    for joint, (parent, (x, y, z)) in _REST.items()
    if "left" in joint
}


class Move(NamedTuple):
    """Turns a joint by up to ``degrees``; about x, a limb that hangs swings forward.

    ``timing`` is "rise", "fall", "hold", or a number of swings there and back.
    """

    joint: str
    axis: int
    degrees: float
    timing: str | int


def _both(part: str, axis: int, degrees: float, timing: str | int) -> list[Move]:
    return [
        Move(f"left_{part}", axis, degrees if axis == X else -degrees, timing),
        Move(f"right_{part}", axis, degrees, timing),
    ]


def _sit(timing: str | int, depth: float = 1) -> list[Move]:
    return [
        *_both("hip", X, 85 * depth, timing),
        *_both("knee", X, -90 * depth, timing),
        Move("spine", X, -25, 1),
    ]


DRINK, SIT, STAND, CLAP, WAVE, KICK, JUMP, BOW, HUG, SHAKE = (
    1, 8, 9, 10, 23, 24, 27, 35, 55, 58,
)  # fmt: skip
ACTIONS = {
    DRINK: [
        Move("right_shoulder", X, 45, "hold"),
        Move("right_elbow", X, 125, "hold"),
        Move("neck", X, 20, 1),
    ],
    SIT: _sit("rise"),
    STAND: _sit("fall"),
    CLAP: [*_both("elbow", X, 95, "hold"), *_both("shoulder", Y, 40, 4)],
    WAVE: [Move("right_shoulder", Z, 100, "hold"), Move("right_elbow", Z, 80, 3)],
    KICK: [Move("right_hip", X, 65, 1), Move("right_knee", X, -45, 2)],
    JUMP: [*_sit(2, depth=0.5), *_both("shoulder", X, 70, 1)],
    BOW: [Move("spine", X, -50, 1), Move("neck", X, -25, 1)],
    HUG: [*_both("shoulder", X, 75, "hold"), *_both("elbow", Z, -65, "hold")],
    SHAKE: [Move("right_shoulder", X, 45, "hold"), Move("right_elbow", X, 35, 3)],
}
# How far apart the two people of a mutual action stand, in metres.
DISTANCES = {HUG: 0.5, SHAKE: 1.0}


def perform(
    action: int, num_frames: int, performer: int, rng: np.random.Generator
) -> np.ndarray:
    """``[T, 25, 3]``: one take of an action, standing on y = 0 at the origin."""
    # A performer keeps their build and their vigour from take to take.
    habit = np.random.default_rng(performer)
    height, vigour = habit.uniform(0.85, 1.15), habit.uniform(0.8, 1.15)
    start, end = rng.uniform(0, 0.2), rng.uniform(0.8, 1)
    time = np.linspace(0, 1, num_frames)
    phase = np.clip((time - start) / (end - start), 0, 1) ** rng.uniform(0.8, 1.25)

    joints = Layout.named("ntu25").joints
    cycles, offset = rng.uniform(0, 1.5, (2, len(joints), 3, 1))
    angles = 4 * np.sin(2 * np.pi * (cycles * time + offset))  # Fidgeting.
    for move in ACTIONS[action]:
        degrees = move.degrees * vigour * rng.uniform(0.85, 1.15)
        angles[joints.index(move.joint), move.axis] += degrees * _curve(move, phase)
    local = dict(zip(joints, rotation(angles.transpose(0, 2, 1)), strict=True))

    turned = {"pelvis": local["pelvis"]}
    position = {"pelvis": np.zeros((num_frames, 3))}
    for joint, (parent, rest) in _REST.items():
        bone = np.multiply(rest, height * habit.uniform(0.95, 1.05))
        position[joint] = position[parent] + turned[parent] @ bone
        turned[joint] = turned[parent] @ local[joint]
    pose = np.stack([position[joint] for joint in joints], axis=1)
    pose[..., Y] -= pose[..., Y].min(axis=1, keepdims=True)
    if action == JUMP:
        pose[..., Y] += 0.3 * vigour * np.sin(np.pi * phase[:, None]) ** 16
    return pose


def rotation(degrees: np.ndarray) -> np.ndarray:
    """``[..., 3, 3]`` matrices that turn about x, y and z by ``[..., 3]`` angles."""
    matrix = np.eye(3)
    for axis, (i, j) in enumerate([(Y, Z), (Z, X), (X, Y)]):
        angle = np.radians(degrees[..., axis])
        turn = np.zeros((*angle.shape, 3, 3)) + np.eye(3)
        turn[..., i, i] = turn[..., j, j] = np.cos(angle)
        turn[..., j, i], turn[..., i, j] = np.sin(angle), -np.sin(angle)
        matrix = turn @ matrix
    return matrix


def _curve(move: Move, phase: np.ndarray) -> np.ndarray:
    held = np.minimum(4 * np.minimum(phase, 1 - phase), 1)
    if isinstance(move.timing, int):
        half_turns = 2 * move.timing * phase
    else:
        half_turns = {"rise": phase, "fall": 1 - phase, "hold": held}[move.timing]
    return (1 - np.cos(np.pi * half_turns)) / 2

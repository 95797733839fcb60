"""Pictures of clips."""

import math
from collections.abc import Sequence

from matplotlib.animation import FuncAnimation
from matplotlib.figure import Figure

from pyg_skeleton._utils.terminal import printable
from pyg_skeleton.data import SkeletonData
from pyg_skeleton.plot.canvas import label, new_figure, styled
from pyg_skeleton.plot.skeleton import View, add_side_legend

PANEL_HEIGHT = 2.2
PAGE_WIDTH = 12
MAX_POSES = 64
MAX_ANIMATED = 300


@styled
def poses(clip: SkeletonData, count: int = 8, captions: Sequence[str] = ()) -> Figure:
    """A strip of ``count`` poses, evenly spread over the clip. ``captions`` has one
    for each frame."""
    view = View.of(clip)
    frames = view.moments(min(count, MAX_POSES))
    width = PANEL_HEIGHT * view.aspect(frames)
    rows = math.ceil(len(frames) / (PAGE_WIDTH // width))
    columns = math.ceil(len(frames) / rows)
    figure = new_figure(max(columns * width, 3), rows * PANEL_HEIGHT + 0.7)
    for place, frame in enumerate(frames, 1):
        axes = figure.add_subplot(rows, columns, place, title=_caption(captions, frame))
        view.draw(axes, frame)
        view.frame_axes(axes, frames, frame)
    figure.suptitle(label(clip.get("name", "")))
    add_side_legend(figure, clip.layout)
    return figure


@styled
def animation(
    clip: SkeletonData, fps: float = 30, captions: Sequence[str] = ()
) -> FuncAnimation:
    """The clip in motion. Of a longer one, 300 frames are taken."""
    if not 0 < fps <= 100:
        raise ValueError(f"'fps' must be above 0, and 100 at most (got {fps})")
    view = View.of(clip)
    frames, figure = view.moments(MAX_ANIMATED), new_figure(4, 3.6)
    axes = figure.add_subplot()
    lines, joints = view.draw(axes, frames[0])
    view.frame_axes(axes, frames)
    add_side_legend(figure, clip.layout)
    title = axes.set_title("frame", y=1)  # Or each frame would search for its place.
    figure.draw_without_rendering()
    figure.set_layout_engine(None)  # Laid out once, so that nothing jumps.

    def show(frame: int) -> list:
        lines.set_segments(view.segments(frame))
        joints.set_offsets(view.points[:, frame].reshape(-1, 2))
        view.fade(lines, joints, frame)
        title.set_text(
            f"{label(clip.get('name', ''))}  {label(_caption(captions, frame))}"
        )
        return [lines, joints, title]

    return FuncAnimation(figure, show, frames, interval=1000 / fps)


def _caption(captions: Sequence[str], frame: int) -> str:
    return printable(captions[frame]) if captions else f"frame {frame}"

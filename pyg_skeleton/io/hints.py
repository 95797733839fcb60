"""What is known of a file besides its content: from the user, or from a model."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Self

from pyg_skeleton.io.axes import axes_matrix
from pyg_skeleton.layout import Layout, LayoutArg, find_layout

ORDERS = "people", "frames"
MAX_FPS = 100_000

Options = Mapping[str, Any]
"""Any of ``layout``, ``channels``, ``axes``, ``fps`` and ``first``, as plain data."""


@dataclass(frozen=True)
class Reading:
    """How a model reads files.

    Attributes:
        layout: That of a file which tells none.
        formats: The options that its training files were read with, by format.
    """

    layout: Layout
    formats: Mapping[str, Options] = field(default_factory=dict)


Fallback = Layout | Reading | None


@dataclass(frozen=True)
class Hints:
    """The user's options. Where there is none, a file is read as ``usual`` for its
    format, and ``fallback`` is the layout if nothing gives one."""

    layout: Layout | None = None
    channels: str | None = None
    fallback: Layout | None = None
    axes: str | None = None
    fps: float | None = None
    usual: Mapping[str, Options] = field(default_factory=dict)
    format: str = ""
    first: str | None = None

    def __post_init__(self) -> None:
        check_channels(self.channels)
        check_fps(self.fps)
        if self.first not in (None, *ORDERS):
            raise ValueError(f"'first' must be in {ORDERS} (got {self.first!r})")
        if self.axes is not None:
            axes_matrix(self.axes)

    @classmethod
    def of(
        cls,
        layout: LayoutArg | None = None,
        channels: str | None = None,
        fallback: Fallback = None,
        axes: str | None = None,
        fps: float | None = None,
        first: str | None = None,
    ) -> Self:
        usual: Mapping[str, Options] = {}
        if isinstance(fallback, Reading):
            usual, fallback = fallback.formats, fallback.layout
        given = None if layout is None else find_layout(layout)
        channels = channels and channels.lower()
        return cls(given, channels, fallback, axes, fps, usual, "", first)

    def describe(self) -> dict[str, Any]:
        return asdict(self)

    def for_format(self, format: str) -> Self:
        usual, layout = self.usual.get(format, {}), self.layout
        if layout is None and "layout" in usual:
            layout = Layout(**usual["layout"])
        axes, first = self.axes or usual.get("axes"), self.first or usual.get("first")
        return replace(self, layout=layout, axes=axes, first=first, format=format)

    @property
    def options(self) -> Options:
        """All that applies to this format, for a model to remember."""
        layout = self.layout and self.layout.to_dict()
        given = {"channels": self.channels, "axes": self.axes, "fps": self.fps}
        given["first"] = self.first
        known = {key: own for key, own in {"layout": layout, **given}.items() if own}
        return {**self.usual.get(self.format, {}), **known}

    def channels_of(self, count: int) -> str | None:
        """The given channels; or the usual ones, if a joint has as many values."""
        usual = self.usual.get(self.format, {}).get("channels", "")
        return self.channels or (usual if len(usual) == count else None)

    def fits(self, width: int) -> bool:
        """Whether this many values are the channels of each of the layout's joints."""
        layout, counts = self.layout or self.fallback, [len(self.channels or "")]
        joints = layout.num_joints if layout else 0
        return any(width == joints * n for n in (counts if counts[0] else (2, 3, 4)))

    def rate(self, own: float | None) -> float | None:
        """The frame rate of a file that states ``own``."""
        return self.fps or own or self.usual.get(self.format, {}).get("fps")

    def over(self, usual: str | None, num_joints: int) -> Layout:
        """For a format that usually has one layout, but is written for others too.

        A given layout of as many joints comes first, unless it only reorders them.
        """
        if usual is None:
            return self.given_layout(num_joints)
        own, given = Layout.named(usual), self.layout
        if given is None or given.num_joints != num_joints:
            return own
        return own if set(given.joints) == set(own.joints) else given

    def given_layout(self, num_joints: int | None = None) -> Layout:
        """For a file that does not say which joints it has."""
        if (layout := self.layout or self.fallback) is None:
            raise ValueError(
                f"it does not say which {f'{num_joints} ' if num_joints else ''}joints "
                f"it has. Give the layout: a JSON file, or one of {Layout.names()}"
            )
        if num_joints not in (None, layout.num_joints):
            raise ValueError(
                f"it has {num_joints} joints, and layout {layout.name!r} has "
                f"{layout.num_joints}"
            )
        return layout


def check_channels(channels: str | None) -> None:
    if "".join(sorted(channels or "xy")) not in ("xy", "xyz", "cxy", "cxyz"):
        raise ValueError(
            f"'channels' must be x, y and any of z and c (got {channels!r})"
        )


def check_fps(fps: float | None) -> None:
    if fps is not None and not 0 < fps <= MAX_FPS:
        raise ValueError(f"'fps' must be above 0, and {MAX_FPS:,} at most (got {fps})")

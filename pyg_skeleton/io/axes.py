"""Swapping, negating and scaling axes, as a text such as ``"x,-z,y"`` asks."""

import re

import numpy as np

_AXIS = r"([-+]?)([xyz])(?:([*/])([0-9]{1,9}(?:\.[0-9]{1,9})?))?"


def axes_matrix(axes: str) -> np.ndarray:
    """The matrix that row vectors are multiplied by. The text says what the new x, y
    and z are: an old axis, perhaps with a minus, and a factor as in ``x/1000``."""
    text = re.sub(r"[\s,]", "", axes.lower())
    terms = re.findall(_AXIS, text) if re.fullmatch(f"(?:{_AXIS})+", text) else []
    is_whole = "".join(sorted(term[1] for term in terms)) in ("xy", "xyz")
    if not is_whole or not all(float(term[3] or 1) for term in terms):
        raise ValueError(
            "'axes' must name each axis once, as in 'x,-y', 'x,z,y' or 'x/1000,y/1000' "
            f"(got {axes!r})"
        )
    matrix = np.zeros((len(terms), len(terms)), np.float32)
    for new, (sign, old, operator, number) in enumerate(terms):
        factor = float(sign + (number or "1"))
        matrix["xyz".index(old), new] = 1 / factor if operator == "/" else factor
    return matrix


def axes_text(matrix: np.ndarray) -> str:
    """Undoes :func:`axes_matrix`."""
    terms = []
    for column in matrix.T:
        old = int(np.abs(column).argmax())
        size = abs(float(column[old]))
        factor = f"/{1 / size:g}" if size < 1 else f"*{size:g}" * (size > 1)
        terms.append("-" * bool(column[old] < 0) + "xyz"[old] + factor)
    return ",".join(terms)


def change_axes(x: np.ndarray, axes: str | None) -> np.ndarray:
    if axes is None or not x.size:
        return x
    if len(matrix := axes_matrix(axes)) != x.shape[-1]:
        raise ValueError(f"the axes {axes!r} do not fit {x.shape[-1]}D keypoints")
    return x @ matrix + 0  # Adding zero turns -0.0 into 0.0, which hashes alike.

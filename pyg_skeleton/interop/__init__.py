"""Other tools' weights, and the preprocessing that goes with them."""

from pyg_skeleton.interop.weights import from_state_dict

__all__ = ["from_state_dict"]

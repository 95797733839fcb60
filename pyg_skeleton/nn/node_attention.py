from torch import Tensor
from torch.nn import Linear, Module
from torch_geometric.typing import OptTensor

from pyg_skeleton.nn.checks import require_time_axis


class NodeAttention(Module):
    r"""Squeeze-and-excitation over joints, from the `"Spatial-temporal graph
    neural network based on node attention"
    <https://doi.org/10.2478/amns.2022.1.00005>`_ paper.

    .. math::
        \mathbf{x}^{\prime}_{t,i} = s_i \, \mathbf{x}_{t,i}, \qquad
        \mathbf{s} = \sigma \left( \mathbf{W}_2 \, \mathrm{ReLU}
        (\mathbf{W}_1 \mathbf{z} + \mathbf{b}_1) + \mathbf{b}_2 \right)

    where :math:`z_i` is the mean of one person's joint :math:`i` over frames
    and channels.

    Args:
        num_joints: The number of joints.
        ratio: How many times smaller than ``num_joints`` the hidden layer is.

    Shapes:
        - **input:** node features :math:`(*, T, |\mathcal{V}|, F)`
        - **output:** node features :math:`(*, T, |\mathcal{V}|, F)`, and
          with ``return_gates=True`` the gates :math:`(*, |\mathcal{V}|)`
    """

    def __init__(self, num_joints: int, ratio: int = 2) -> None:
        super().__init__()
        self.num_joints = num_joints
        self.ratio = ratio
        hidden_channels = max(1, num_joints // ratio)
        self.lin_squeeze = Linear(num_joints, hidden_channels)
        self.lin_excite = Linear(hidden_channels, num_joints)

    def reset_parameters(self) -> None:
        self.lin_squeeze.reset_parameters()
        self.lin_excite.reset_parameters()

    def forward(
        self, x: Tensor, edge_index: OptTensor = None, return_gates: bool = False
    ) -> Tensor | tuple[Tensor, Tensor]:
        """``edge_index`` is ignored; it lets the layer sit among graph layers."""
        require_time_axis(x, "NodeAttention")
        if x.size(-2) != self.num_joints:
            raise ValueError(f"Expected {self.num_joints} joints (got {x.size(-2)})")
        # Summing frames first runs over long rows, and its gradient stays a view.
        squeezed = x.sum(-3).mean(-1) / x.size(-3)
        gates = self.lin_excite(self.lin_squeeze(squeezed).relu()).sigmoid()
        out = x * gates[..., None, :, None]
        return (out, gates) if return_gates else out

    def __repr__(self) -> str:
        return f"{self.__class__.__name__}({self.num_joints}, ratio={self.ratio})"

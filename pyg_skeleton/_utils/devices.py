import torch

DeviceArg = torch.device | str | None


def pick_device(name: DeviceArg = None) -> torch.device:
    """The named device, which must exist. Without a name, CUDA or else the CPU:
    other accelerators are untested, so they are never picked unasked."""
    if name is None:
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    try:
        device = torch.device(str(name).lower())
        torch.zeros(1, device=device).tolist()
    except (RuntimeError, AssertionError, ImportError):
        raise ValueError(
            f"There is no device {str(name)!r} here. Give one such as cpu or cuda:0"
        ) from None
    return device

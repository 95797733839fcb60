"""``python -m pyg_skeleton``, which launchers such as torchrun take."""

from pyg_skeleton.cli import main

if __name__ == "__main__":
    main()

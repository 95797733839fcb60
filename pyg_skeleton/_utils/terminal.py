from rich.console import Console
from rich.progress import (
    BarColumn,
    MofNCompleteColumn,
    Progress,
    TextColumn,
    TimeRemainingColumn,
)


def printable(text: object) -> str:
    """The text with control characters spelled out, so that a terminal obeys none."""
    return "".join(
        c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in str(text)
    )


def progress_bar(show: bool) -> Progress:
    """A bar on standard error that goes when it is done. Logs get none."""
    console = Console(stderr=True)
    console.quiet = not show or not (console.is_terminal or console.is_jupyter)
    return Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        TimeRemainingColumn(),
        console=console,
        transient=True,
        refresh_per_second=4,
        disable=console.quiet,
    )

"""The ``pyg-skeleton`` command. Each command imports what it needs when it runs, so
that help answers without loading torch."""

import sys
import warnings
from collections.abc import Sequence

import typer

from pyg_skeleton.cli import convert, evaluate, export, fuse, plot, predict, train
from pyg_skeleton.cli.imports import import_all, with_imports
from pyg_skeleton.cli.output import complain

app = typer.Typer(
    help="Skeleton-based action recognition.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (
    train.train,
    evaluate.evaluate,
    fuse.fuse,
    predict.predict,
    export.export,
    convert.convert,
):
    app.command(no_args_is_help=True)(command)
for info in *app.registered_commands, *plot.plot.registered_commands:
    info.callback = info.callback and with_imports(info.callback)
app.callback()(import_all)
app.add_typer(plot.plot, name="plot")


def main(arguments: Sequence[str] | None = None) -> None:
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: complain("warning", message)
        try:
            app(arguments, prog_name="pyg-skeleton")
        except (OSError, ValueError, FloatingPointError, ModuleNotFoundError) as error:
            complain("error", error)
            sys.exit(1)

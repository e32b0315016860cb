"""The `hdgist` command. Each subcommand imports what it needs when it runs, so that `--help` is instant."""

import logging
import sys
import warnings

import typer

from hdgist.errors import HDGistError

from . import calling, evaluating, inspecting, publishing, serving, training

BAD_INPUT = 2

app = typer.Typer(
    help="Compress tools once into a few gist tokens, and call them fast on a CPU.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command()(calling.call)
app.command()(calling.compress)
app.command()(inspecting.inspect)
app.add_typer(training.data_app, name="data")
app.command()(training.train)
app.command()(training.sweep)
app.command("eval")(evaluating.evaluate)
app.command()(publishing.export)
app.command()(publishing.push)
app.command()(serving.serve)


def main() -> None:
    logging.captureWarnings(True)
    warnings.formatwarning = lambda message, *_, **__: f"warning: {message}"
    for name in ("hdgist", "hdgist_hub", "hdgist_training", "py.warnings"):
        logging.getLogger(name).handlers = [logging.StreamHandler()]
        logging.getLogger(name).setLevel(logging.INFO)
        logging.getLogger(name).propagate = False
    try:
        app(prog_name="hdgist")
    except (HDGistError, OSError) as error:
        print(f"hdgist: {error}", file=sys.stderr)
        sys.exit(BAD_INPUT)

"""The `oomph` command."""

from importlib import import_module

import click

_COMMANDS = ("explain", "run", "plan", "fit", "check", "data", "report", "remedies", "gpus")
_INTERRUPTED = 130
_EXAMPLES = """\b
Examples:
  oomph explain train.log
  python train.py 2>&1 | oomph explain
  oomph explain --example
  oomph run -- python train.py
  oomph plan --gpu t4 -- python train.py
  oomph fit --gpu t4 -- python train.py
  oomph check train.py
  oomph data my-set --classes 21

\b
Exit status:
  0  nothing wrong; it fits
  1  a finding; it does not fit
  2  wrong usage or unreadable input
  3  cannot tell
  130  interrupted
run exits with its command's status instead.
"""


class _Commands(click.Group):
    """Each command is in the module of its name, which is imported only when it is needed."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return getattr(import_module(f"oomph.cli.{cmd_name}"), cmd_name) if cmd_name in _COMMANDS else None

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:  # click would exit with 1, which is a verdict
            click.echo("\noomph: interrupted.", err=True)
            ctx.exit(_INTERRUPTED)

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        name = args[0]
        if name not in _COMMANDS and not name.startswith("-") and not ctx.resilient_parsing:
            from difflib import get_close_matches

            near = get_close_matches(name, _COMMANDS, n=1)
            hint = f"Did you mean {near[0]}?" if near else f"The commands are {', '.join(_COMMANDS)}."
            ctx.fail(f"No such command {name!r}. {hint}")
        return super().resolve_command(ctx, args)


@click.group(cls=_Commands, epilog=_EXAMPLES, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="oomph", prog_name="oomph")
def main() -> None:
    """A memory doctor for deep-learning training."""

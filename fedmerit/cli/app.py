"""The `fedmerit` command. It imports only the subcommand that was asked for."""

# ruff: noqa: E402
from fedmerit.cli.interrupts import end_quietly_if_interrupted

end_quietly_if_interrupted()  # first, since the other imports take a while

from collections.abc import Iterable
from importlib import import_module
from typing import Any

import typer
from typer.core import TyperGroup

from fedmerit.cli.commands import COMMANDS
from fedmerit.cli.entry import enter


class LazyGroup(TyperGroup):
    """Its commands are placeholders for the help, and the chosen one is swapped for its code."""

    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        name, _, rest = super().resolve_command(ctx, args)
        assert name
        command, loaded = COMMANDS[name], _new_app()
        module = import_module(f"fedmerit.cli.commands.{command.module}")
        code = getattr(module, name.replace("-", "_"))
        if isinstance(code, typer.Typer):
            loaded.add_typer(code, name=name, help=command.help, no_args_is_help=True)
        else:
            loaded.command(name, help=command.help)(code)
        return name, typer.main.get_group(loaded).commands[name], rest


def app_with(names: Iterable[str], description: str) -> typer.Typer:
    app = _new_app(cls=LazyGroup, help=description, no_args_is_help=True)
    for name in names:
        app.command(name, help=COMMANDS[name].help, hidden=not COMMANDS[name].help)(lambda: None)
    return app


def _new_app(**options: Any) -> typer.Typer:
    return typer.Typer(
        add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None, **options
    )


app = app_with(
    COMMANDS, "Federated learning that tells a consortium what each member's data is worth."
)


def main() -> None:
    enter(app)

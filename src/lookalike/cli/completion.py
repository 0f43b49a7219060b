import click
from click.shell_completion import get_completion_class


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def command(ctx: click.Context, shell: str) -> None:
    """Print a script that sets up shell completion.

    \b
    bash, in ~/.bashrc:    eval "$(lookalike completion bash)"
    zsh, in ~/.zshrc:      eval "$(lookalike completion zsh)"
    fish, in config.fish:  lookalike completion fish | source
    """
    completer = get_completion_class(shell)
    assert completer is not None
    click.echo(completer(ctx.find_root().command, {}, "lookalike", "_LOOKALIKE_COMPLETE").source())

"""The command that links a program for the standard universe."""

import sys

import click

from idlepool.standard.compiling import run_compiler


@click.command(context_settings={"allow_interspersed_args": False})
@click.argument("compiler", metavar="gcc|g++|gfortran")
@click.argument("arguments", nargs=-1, type=click.UNPROCESSED)
def compile(compiler: str, arguments: tuple[str, ...]) -> None:
    """Link a program so that the pool can checkpoint it.

    Put this before your usual command: idlepool compile gcc hello.c -o hello. Submit the result with
    `universe = standard`. It also runs by itself.
    """
    sys.exit(run_compiler(compiler, arguments))

"""The `tune-rl` command: parsing and printing only."""

from tune_rl.cli.commands import main as main

"""`plantwatch reload --config FILE`"""

import argparse

from plantwatch_agent.adapters.control import ask
from plantwatch_agent.config import add_config_argument, load_config


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config_argument(parser)


def run(args: argparse.Namespace) -> int:
    print(ask(load_config(args.config).state_dir, {"action": "reload"})["message"])
    return 0

"""`plantwatch run --config FILE`"""

import argparse

from plantwatch_agent.config import add_config_argument
from plantwatch_agent.service.agent import run_agent


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config_argument(parser)


def run(args: argparse.Namespace) -> int:
    run_agent(args.config)
    return 0

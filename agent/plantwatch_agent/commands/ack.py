"""`plantwatch ack --config FILE`"""

import argparse

from plantwatch_agent.commands.operating import add_asset_arguments, request
from plantwatch_agent.core.alarms import KINDS


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_asset_arguments(parser)
    parser.add_argument("--kind", choices=KINDS, help="default: all that wait for it")


def run(args: argparse.Namespace) -> int:
    return request(args, "ack", {"kind": args.kind})

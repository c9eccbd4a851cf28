"""`plantwatch accept --config FILE`"""

import argparse

from plantwatch_agent.commands.operating import add_asset_arguments, request


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_asset_arguments(parser)
    add = parser.add_argument
    add("--from", dest="first", metavar="TIME", help="ISO 8601 (default: when the alarm began)")
    add("--to", dest="last", metavar="TIME", help="ISO 8601 (default: now)")


def run(args: argparse.Namespace) -> int:
    return request(args, "accept", {"from": args.first, "to": args.last})

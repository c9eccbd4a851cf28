"""`plantwatch rollback --config FILE`"""

import argparse
import time

from plantwatch_agent.adapters.nudge import nudge
from plantwatch_agent.adapters.versions import Versions
from plantwatch_agent.commands.operating import add_asset_arguments
from plantwatch_agent.config import load_config
from plantwatch_agent.errors import UserError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_asset_arguments(parser)
    parser.add_argument("--to", type=int, metavar="VERSION", help="default: the one before")


def run(args: argparse.Namespace) -> int:
    config = load_config(args.config)
    asset = config.pick(args.asset)
    if not asset.model:
        raise UserError(f"{asset.name} has no model, and is only being recorded")
    versions = Versions(config.state_dir, asset.name)
    versions.choose(asset.model, time.time())
    news = versions.roll_back(args.to, time.time())
    nudge(config.state_dir, "refresh")
    print(f"{asset.name}: {news.details['message']}")
    return 0

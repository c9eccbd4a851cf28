"""What the operator's commands share: naming an asset, and asking the running agent."""

import argparse
import getpass
import os
from typing import Any

from plantwatch_agent.adapters.control import ask
from plantwatch_agent.config import add_config_argument, load_config


def add_asset_arguments(parser: argparse.ArgumentParser) -> None:
    add_config_argument(parser)
    parser.add_argument("--asset", metavar="NAME", help="needed if there are several")


def request(args: argparse.Namespace, action: str, fields: dict[str, Any]) -> int:
    by = os.environ.get("SUDO_USER") or getpass.getuser()
    asked = {"action": action, "asset": args.asset, "by": by, **fields}
    print(ask(load_config(args.config).state_dir, asked)["message"])
    return 0

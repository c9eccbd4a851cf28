"""`plantwatch demo`"""

import argparse
import os
import signal
import tempfile
from contextlib import suppress
from pathlib import Path

from plantwatch_agent.config.loading import PREFIX
from plantwatch_trainer.demo.story import Story


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--keep-running", action="store_true", help="go on until Ctrl-C, to watch the live page"
    )


def run(args: argparse.Namespace) -> int:
    for name in [name for name in os.environ if name.startswith(PREFIX)]:
        del os.environ[name]  # the user's own settings would point the demo at their real broker
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that its processes stop too
    with tempfile.TemporaryDirectory() as folder, suppress(KeyboardInterrupt):
        Story(Path(folder)).tell(args.keep_running)
    return 0

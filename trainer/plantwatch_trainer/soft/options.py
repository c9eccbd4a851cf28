"""The command-line options for soft sensors, shared by `train` and `backtest`."""

import argparse

from plantwatch_trainer.soft.settings import KERNELS, METHODS, SoftSettings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    defaults = SoftSettings()
    group = parser.add_argument_group("soft sensors")
    group.add_argument(
        "--method",
        choices=METHODS,
        default=defaults.method,
        help="how to predict targets; auto compares the others on held-out rows (default: auto)",
    )
    group.add_argument(
        "--soft-lags",
        type=int,
        default=defaults.lags,
        metavar="ROWS",
        help="how far back to look for lags and dead time; 0 for none (default: %(default)s)",
    )
    group.add_argument(
        "--soft-landmarks",
        type=int,
        default=defaults.landmarks,
        metavar="N",
        help="most landmarks for kpls and lssvm (default: %(default)s)",
    )
    group.add_argument(
        "--soft-components",
        type=int,
        metavar="N",
        help="components for pls and kpls (default: by validation)",
    )
    group.add_argument(
        "--soft-kernel", choices=KERNELS, help="kernel for kpls (default: by validation)"
    )
    group.add_argument(
        "--soft-width",
        type=float,
        metavar="W",
        help="RBF width, in mean squared lengths of a scaled row (default: by validation)",
    )


def settings_from(args: argparse.Namespace) -> SoftSettings:
    return SoftSettings(
        method=args.method,
        seed=args.seed or 0,
        lags=args.soft_lags,
        landmarks=args.soft_landmarks,
        components=args.soft_components,
        kernel=args.soft_kernel,
        width=args.soft_width,
    )

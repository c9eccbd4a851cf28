"""`plantwatch train FILE... -o MODEL.onnx`"""

import argparse
from pathlib import Path

from plantwatch_agent.model.description import describe
from plantwatch_trainer.commands.outputs import add_report_argument, check_output, check_report
from plantwatch_trainer.commands.training_options import (
    add_training_arguments,
    progress,
    read_training_file,
    selection_from,
    settings_from,
)
from plantwatch_trainer.dataset.assembly import assemble
from plantwatch_trainer.export import save_model
from plantwatch_trainer.training import train


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "files", nargs="+", type=Path, metavar="FILE", help="healthy history, and any lab files"
    )
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="MODEL.onnx")
    add_report_argument(parser)
    add_training_arguments(parser)


def run(args: argparse.Namespace) -> int:
    check_output(args.output, args.files)
    check_report(args.report, [*args.files, args.output])
    settings = settings_from(args)
    tables, files = zip(*(read_training_file(path, args) for path in args.files), strict=True)
    notes = [
        f"{file.name}: {note}" if len(files) > 1 else note
        for table, file in zip(tables, files, strict=True)
        for note in table.notes
    ]
    timed = all(table.times is not None for table in tables)
    dataset = assemble(tables, selection_from(args, timed))
    del tables  # the rows are in the dataset now, and a large file's memory is needed for the fit
    training = train(dataset, settings, progress, files, notes)
    save_model(training.model, args.output)
    print("\n".join(describe(training.model)))
    print(f"\nWrote {args.output} ({args.output.stat().st_size / 1024:,.0f} KiB).")
    if args.report:
        from plantwatch_trainer.report.fitting import write_training_report

        write_training_report(args.report, f"Training of {args.output.name}", training)
        print(f"Wrote {args.report}.")
    return 0

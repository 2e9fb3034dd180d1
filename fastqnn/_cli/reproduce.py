"""`fastqnn reproduce`."""

from argparse import Namespace
from pathlib import Path

from .._reproduce.report import Report
from .._support.threads import count_threads
from . import say


def run(options: Namespace) -> None:
    report = Report(Path(options.output or f"fastqnn-{options.experiment}"))
    n_jobs = count_threads(options.jobs)
    if options.experiment == "patterns":
        from .._reproduce import patterns

        patterns.reproduce(report, options.quick, options.seed, n_jobs)
    else:
        from .._reproduce import speaker_report, speakers

        results = speakers.experiment(options.folder, options.quick, options.seed, n_jobs)
        speaker_report.write(report, results)
    say(f"Wrote the tables and pictures to {report.folder}.")

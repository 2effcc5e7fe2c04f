"""Compares pinmalloc with other allocators. docs/performance.md gives the method."""
import argparse
import json
import math
import sys
from pathlib import Path

from . import calls, chart, footprint, report, sharing
from .allocators import Allocator, find_allocators
from .common import TOOLS, BenchError, select
from .results import Results
from .speed import Session, describe_machine
from .workloads import find_workloads


def chosen_allocators(options: argparse.Namespace, with_tuned: bool = False) -> list[Allocator]:
    return find_allocators(options.allocators, options.library, options.peers, with_tuned)


def publish(results: Results, folder: Path) -> None:
    markdown = report.markdown(results)
    print(markdown)
    (folder / "speed.md").write_text(markdown, encoding="utf-8")
    (folder / "speed.svg").write_text(chart.svg(results.view(tuned=False)), encoding="utf-8")
    print(f"the table and the chart are in {folder}", file=sys.stderr)


def run_speed(options: argparse.Namespace) -> None:
    allocators = chosen_allocators(options, with_tuned=True)
    session = Session(find_workloads(options.workloads, options.scale), allocators,
                      not options.no_control, options.seconds)
    results = session.time_rounds(options.rounds, options.max_rounds or 3 * options.rounds,
                                  options.minutes)
    results.save(options.output / "speed.json")
    publish(results, options.output)


def run_calls(options: argparse.Namespace) -> None:
    allocators = chosen_allocators(options, with_tuned=True)
    table = {row: calls.time_row(row, allocators, options.rounds)
             for row in calls.find_rows(options.rows)}
    names = [allocator.name for allocator in allocators]
    markdown = f"{describe_machine()}.\n\n{calls.markdown(table, names)}"
    print(markdown)
    (options.output / "calls.md").write_text(f"{markdown}\n{calls.every_time(table, names)}",
                                             encoding="utf-8")
    print(f"every allocator's times are in {options.output / 'calls.md'}", file=sys.stderr)


def run_footprint(options: argparse.Namespace) -> None:
    allocators = chosen_allocators(options)
    results = footprint.measure_figures(options.figures, allocators)
    markdown = footprint.markdown(results, allocators)
    print(markdown)
    (options.output / "footprint.json").write_text(json.dumps(results, indent=1) + "\n")
    (options.output / "footprint.md").write_text(markdown, encoding="utf-8")


def run_sharing(options: argparse.Namespace) -> None:
    markdown = sharing.markdown(chosen_allocators(options),
                                select(sharing.PATTERNS, options.patterns, "pattern"),
                                options.threads or sharing.THREADS)
    print(markdown)
    (options.output / "sharing.md").write_text(markdown, encoding="utf-8")


def run_report(options: argparse.Namespace) -> None:
    publish(Results.load(options.results), options.output)


def patterns(argument: str) -> list[str]:
    return [pattern.strip() for pattern in argument.split(",")]


def positive(argument: str) -> int:
    if not argument.isdecimal() or int(argument) < 1:
        raise argparse.ArgumentTypeError(f"'{argument}' is not a whole number above 0")
    return int(argument)


def parse_arguments() -> argparse.Namespace:
    output = argparse.ArgumentParser(add_help=False)
    output.add_argument("-o", "--output", type=Path, default=TOOLS / "results", metavar="FOLDER")
    choice = argparse.ArgumentParser(add_help=False, parents=[output])
    choice.add_argument("-a", "--allocators", type=patterns, default=["*"], metavar="PATTERN,...",
                        help="such as 'glibc,pinmalloc,*-tuned'")
    choice.add_argument("--peers", type=Path, default=TOOLS / "peers", metavar="FOLDER",
                        help="has the peers that are not the system's, in its lib/")
    choice.add_argument("-l", "--library", action="append", default=[], metavar="NAME=PATH",
                        help="a further allocator, such as another build of pinmalloc")

    parser = argparse.ArgumentParser(prog="runner", description=__doc__)
    commands = parser.add_subparsers(required=True)
    speed = commands.add_parser("speed", parents=[choice], help="time the workloads")
    speed.set_defaults(action=run_speed)
    speed.add_argument("-w", "--workloads", type=patterns, default=["*"], metavar="PATTERN,...",
                       help="also 'real' or 'synthetic'")
    speed.add_argument("-r", "--rounds", type=positive, default=3, help="default: 3")
    speed.add_argument("--max-rounds", type=positive,
                       help="for a workload whose control disagrees; default: 3 times the rounds")
    speed.add_argument("-s", "--seconds", type=float, default=1,
                       help="that each allocator gets of a workload in a round; default: 1")
    speed.add_argument("--no-control", action="store_true", help="time no peer against itself")
    speed.add_argument("--minutes", type=positive, default=math.inf,
                       help="stop by then, but not before one round is whole")
    speed.add_argument("--scale", type=float, default=1,
                       help="multiplies the length of the synthetic workloads")
    table = commands.add_parser("calls", parents=[choice], help="time each call")
    table.set_defaults(action=run_calls)
    table.add_argument("-w", "--rows", type=patterns, default=["*"], metavar="PATTERN,...",
                       help="such as 'live,malloc/16,realloc*'; `bench/heap/time-calls --list`")
    table.add_argument("-r", "--rounds", type=positive, default=3, help="default: 3")
    costs = commands.add_parser("footprint", parents=[choice], help="measure the other costs")
    costs.set_defaults(action=run_footprint)
    costs.add_argument("-f", "--figures", type=patterns, default=["*"], metavar="PATTERN,...",
                       help=f"of: {', '.join(footprint.FIGURES)}")
    counts = commands.add_parser("sharing", parents=[choice], help="count what threads share")
    counts.set_defaults(action=run_sharing)
    counts.add_argument("-p", "--patterns", type=patterns, default=["*"], metavar="PATTERN,...",
                        help=f"of: {', '.join(sharing.PATTERNS)}")
    counts.add_argument("-t", "--threads", type=positive, action="append",
                        help="may be repeated; default: 2, 32 and 256")
    redraw = commands.add_parser("report", parents=[output], help="redraw from a speed.json")
    redraw.set_defaults(action=run_report)
    redraw.add_argument("results", type=Path)
    return parser.parse_args()


def main() -> None:
    options = parse_arguments()
    try:
        options.output.mkdir(parents=True, exist_ok=True)
        options.action(options)
    except (BenchError, OSError) as error:
        sys.exit(f"bench: {error}")


if __name__ == "__main__":
    main()

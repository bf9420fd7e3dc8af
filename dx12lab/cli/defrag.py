"""`dx12lab defrag`: at one moment, or during play."""

from collections.abc import Iterable
from typing import Any

import click
from click.core import ParameterSource

import dx12lab
from dx12lab.cli.options import (
    NETCDF,
    SIZE,
    STRATEGY,
    Opener,
    at_option,
    check_suffix,
    json_option,
    output_option,
    reads_files,
)

_MOVE_COLUMNS = [
    *("pass", "resource", "name", "size", "pool"),
    *(f"{end}_{field}" for end in ("source", "destination") for field in ("heap", "key", "offset")),
]
_OF_A_MOMENT = (
    *("at", "target_bytes", "max_moves_per_pass", "pinned"),
    *("pool", "room_for", "cpu_copies"),
)
_OF_PLAY = ("frames_in_flight", "budget", "copy_bandwidth", "defragment_custom_pools")


@click.command()
@click.argument("file")
@click.option(
    "--strategy",
    type=STRATEGY,
    default="compact",
    show_default=True,
    help="The last three are D3D12MA's.",
)
@click.option("--compare", is_flag=True, help="Also give the figures of the other strategies.")
@click.option("--target-bytes", type=SIZE, help="Release this much video memory, cheaply.")
@click.option(
    "--max-bytes-per-pass",
    type=SIZE,
    help='Such as "32 MiB". By default there is no limit, or 16 MiB during play.',
)
@click.option("--max-moves-per-pass", type=int, help="No limit by default.")
@click.option(
    "--pinned",
    metavar="PATTERN",
    multiple=True,
    help='Resources that must stay, by name, as in "*shadow*". May be repeated.',
)
@click.option("--pool", help="Work on this pool alone.")
@click.option("--room-for", type=SIZE, help="Only make room for one request of this size.")
@click.option("--cpu-copies", is_flag=True, help="Also compact upload and readback heaps.")
@click.option("--during-play", is_flag=True, help="Replay a log with passes between its frames.")
@click.option(
    "--frames-in-flight", default=2, show_default=True, help="During play: until a pass ends."
)
@click.option("--budget", type=SIZE, help="During play: of video memory. As recorded by default.")
@click.option(
    "--copy-bandwidth",
    metavar="SIZE",
    default="100 GiB/s",
    show_default=True,
    help="During play: for the estimate of copy time.",
)
@click.option(
    "--defragment-custom-pools",
    is_flag=True,
    help="During play: D3D12MA's strategies take custom pools too.",
)
@output_option("FILE", "Save the plan or replay as FILE.nc, or its moves or frames as FILE.csv.")
@at_option
@json_option
@reads_files
def defrag(open_file: Opener, file: str, during_play: bool, **options: Any) -> None:
    """What a defragmentation would give back, and at what cost.

    With --during-play: the footprint with and without passes between the frames, and the peak and
    mean against what is copied a frame, for limits of a pass from 1 MiB up.
    """
    if options["output"]:
        check_suffix(options["output"], ".csv", *NETCDF)
    if during_play:
        _drop(options, _OF_A_MOMENT, "is for one moment, and does not go with --during-play")
        _during_play(open_file, file, **options)
    else:
        _drop(options, _OF_PLAY, "needs --during-play")
        _at_a_moment(open_file, file, **options)


def _drop(options: dict[str, Any], names: Iterable[str], problem: str) -> None:
    """These would have no effect, so they must not have been given."""
    for name in names:
        if click.get_current_context().get_parameter_source(name) != ParameterSource.DEFAULT:
            raise click.UsageError(f"--{name.replace('_', '-')} {problem}.")
        del options[name]


def _during_play(
    open_file: Opener,
    file: str,
    strategy: str,
    compare: bool,
    max_bytes_per_pass: int | None,
    output: str | None,
    as_json: bool,
    **options: Any,
) -> None:
    from dx12lab.defrag.play_clock import STRATEGIES
    from dx12lab.io.tables.export import write_csv
    from dx12lab.reports.json_output import json_text
    from dx12lab.reports.play_text import play_frames, play_json, play_text
    from dx12lab.sweeps.pace import pace_curve

    if strategy not in STRATEGIES:
        raise click.UsageError(f"During play, --strategy is one of {', '.join(STRATEGIES)}.")
    capture = open_file(file)
    limit = "16 MiB" if max_bytes_per_pass is None else max_bytes_per_pass
    compared = {
        each: dx12lab.replay(capture, defragment=each, max_bytes_per_pass=limit, **options)
        for each in (STRATEGIES if compare else [strategy])
    }
    result = compared[strategy]
    if output and output.lower().endswith(".csv"):
        write_csv(play_frames(result), output)
    elif output:
        dx12lab.save(result, output)
    found = result, pace_curve(capture, defragment=strategy, **options), compared
    click.echo(json_text(play_json(*found)) if as_json else play_text(*found))


def _at_a_moment(
    open_file: Opener,
    file: str,
    strategy: str,
    compare: bool,
    output: str | None,
    at: int | str,
    as_json: bool,
    **options: Any,
) -> None:
    from dx12lab.defrag.defragment import STRATEGIES, starting_state
    from dx12lab.defrag.play_clock import can_play
    from dx12lab.io.tables.export import write_csv
    from dx12lab.reports.json_output import defrag_json, json_text
    from dx12lab.reports.result_text import defrag_text

    if compare and options["room_for"] is not None:
        raise click.UsageError("Only one strategy makes room, so there is nothing to --compare.")
    capture = open_file(file)
    state = starting_state(capture, at)
    compared = {
        each: dx12lab.defragment(state, strategy=each, **options)
        for each in (STRATEGIES if compare else [strategy])
    }
    plan = compared[strategy]
    if output and output.lower().endswith(".csv"):
        rows = dx12lab.table(dx12lab.moves(plan), "move")
        write_csv(rows[_MOVE_COLUMNS].reset_index(drop=True), output)
    elif output:
        dx12lab.save(plan, output)
    if as_json:
        result = defrag_json(plan) | {"event": state.attrs.get("snapshot_of", 0)}
        if compare:
            result["compared"] = [defrag_json(each) for each in compared.values()]
        click.echo(json_text(result))
    else:
        click.echo(defrag_text(plan, compared))
        if capture.sizes["event"] > 1:
            click.echo("--at chooses another moment.")
        if can_play(capture):
            click.echo("One moment does not show how far the peak would fall; --during-play does.")

"""The commands that print a result. Each imports what it needs only once it runs."""

import json
from typing import Any

import click

import dx12lab
from dx12lab._errors import warn
from dx12lab.cli.options import (
    NETCDF,
    SIZE,
    Opener,
    at_option,
    check_suffix,
    grouping_options,
    json_option,
    markdown_option,
    moment,
    one_of,
    output_option,
    reads_files,
    reads_whole_files,
    top_option,
)
from dx12lab.reports.text import paragraph

_MOMENT = 'in a history: an event number, a marker, "peak" or "last".'


@click.command()
@click.argument("file")
@at_option
@click.option(
    "--budget", type=SIZE, help='Of video memory, such as "3 GiB". As recorded by default.'
)
@grouping_options
@click.option("--request", type=SIZE, help='Explain whether a request fits, such as "16 MiB".')
@click.option("--pool", help="The pool that the request goes to.")
@click.option("--max-heaps", type=click.IntRange(1), help="The most heaps that this pool may have.")
@click.option(
    "--alignment", type=SIZE, default="64 KiB", show_default=True, help="Of holes and the request."
)
@top_option("Owners")
@json_option
@reads_files
def summary(
    open_file: Opener,
    file: str,
    at: int | str,
    budget: int | None,
    grouping: dict[str, Any],
    request: int | None,
    pool: str | None,
    max_heaps: int | None,
    alignment: int,
    top: int,
    as_json: bool,
) -> None:
    """Where the memory went: totals, owners and fragmentation."""
    from dx12lab.heaps.findings import describe_findings
    from dx12lab.heaps.target import with_budget
    from dx12lab.reports.json_output import as_plain, json_text
    from dx12lab.reports.result_text import summary_text

    if request is None and (pool is not None or max_heaps is not None):
        raise click.UsageError("--pool and --max-heaps describe a request: add --request SIZE.")
    capture = with_budget(open_file(file), budget)
    state = dx12lab.snapshot(capture, at)
    if findings := describe_findings(capture):
        warn(f"{file}: {findings}")
    totals = dx12lab.summary(state, **grouping)
    waste = dx12lab.fragmentation(state, alignment=alignment)
    failure = None
    if request is not None:
        failure = dx12lab.explain_failure(
            state, request, alignment=alignment, pool=pool, max_heaps=max_heaps
        )
    if as_json:
        result = as_plain(totals) | {"fragmentation": as_plain(waste)}
        result["event"] = state.attrs.get("snapshot_of", 0)
        click.echo(json_text(result | ({} if failure is None else {"request": as_plain(failure)})))
        return
    if failure is not None:
        click.echo(paragraph(failure.attrs["verdict"]) + "\n")
    click.echo(summary_text(state, totals, waste, most_rows=top))


@click.command()
@click.argument("before")
@click.argument("after", required=False)
@click.option("--from", "start", metavar="MOMENT", help=f"The earlier moment {_MOMENT}")
@click.option("--to", "end", metavar="MOMENT", help=f"The later moment {_MOMENT}")
@grouping_options
@top_option("Rows")
@markdown_option
@json_option
@reads_files
def diff(
    open_file: Opener,
    before: str,
    after: str | None,
    start: str | None,
    end: str | None,
    grouping: dict[str, Any],
    top: int,
    markdown: bool,
    as_json: bool,
) -> None:
    """What changed between two files, or between two moments of one.

    Two histories are compared at their peaks, at markers of the same name and where they settle.
    """
    from dx12lab.heaps.diff.diff import diff_moments
    from dx12lab.heaps.owners import Grouping
    from dx12lab.io.folder import expanded
    from dx12lab.reports.growth_text import diff_text
    from dx12lab.reports.json_output import diff_json, json_text
    from dx12lab.reports.markdown import diff_markdown

    if markdown and as_json:
        raise click.UsageError("Choose one of --json and --markdown.")
    if after is None and start is None and end is None:
        if len(pair := expanded([before])) != 2:
            raise click.UsageError("Give two files, or one history with --from and --to.")
        before, after = pair
    first = open_file(before, is_baseline=after is not None)
    second = first if after is None else open_file(after)
    default = "peak" if after is None else None
    moments = (moment(start or default), moment(end or default))
    result = diff_moments(first, second, moments, grouping=Grouping(**grouping))
    as_text = diff_markdown if markdown else diff_text
    click.echo(json_text(diff_json(result)) if as_json else as_text(result, most_rows=top))


@click.command()
@click.argument("file")
@click.option(
    "--model",
    type=one_of("both", "simple", "advanced"),
    default="both",
    show_default=True,
    help="Which of Direct3D's models must forbid a use to make it a hazard.",
)
@top_option("Rows")
@json_option
@reads_files
def aliasing(open_file: Opener, file: str, model: str, top: int, as_json: bool) -> None:
    """What shares memory, and whether it does so correctly.

    Exits with 1 on a hazard or a broken rule, and with 2 if the file cannot be judged.
    """
    from dx12lab.reports.json_output import aliasing_json, json_text
    from dx12lab.reports.result_text import aliasing_text

    result = dx12lab.aliasing(open_file(file), model=model)
    click.echo(
        json_text(aliasing_json(result)) if as_json else aliasing_text(result, most_rows=top)
    )
    raise SystemExit(int(result["exit_status"]))


def _frames_or_never(_: Any, __: Any, text: str) -> int | None:
    if text.lower() == "never":
        return None
    try:
        return int(text)
    except ValueError:
        raise click.BadParameter(f'{text!r} is neither a number of frames nor "never"') from None


@click.command()
@click.argument("file")
@click.option("--pool-bytes", type=SIZE, help='Such as "256 MiB". No limit by default.')
@click.option("--latency", type=int, help="Frames from a request to a usable tile. 3 by default.")
@click.option("--max-loads-per-frame", type=int, help="No limit by default.")
@click.option(
    "--evict-after",
    metavar="FRAMES",
    default="60",
    show_default=True,
    callback=_frames_or_never,
    help='How long an unwanted tile stays; with "never", until its slot is needed.',
)
@click.option("--bias", type=int, default=0, help="Whole mips added to the feedback.")
@click.option(
    "--storage",
    type=one_of("hdd", "sata_ssd", "nvme"),
    help="Typical latency, bandwidth and staging size, where those are not given.",
)
@click.option("--bandwidth", metavar="SIZE", help='Read in a second, such as "400 MiB/s".')
@click.option("--staging-bytes", type=SIZE, help="What can be on its way at once.")
@click.option("--compression", type=float, default=1.0, help="A tile's size over its size on disk.")
@click.option("--frame-rate", type=float, default=60.0, show_default=True, help="Frames a second.")
@click.option(
    "--frames-in-flight", default=2, show_default=True, help="Until an evicted slot is free."
)
@click.option("--heap-size", type=SIZE, default="16 MiB", show_default=True, help="Of a tile heap.")
@click.option("--tail-tiles", type=int, help="Tiles in each packed tail. Estimated by default.")
@click.option("--prefetch", is_flag=True, help="Load tiles early, by the best policies there are.")
@click.option(
    "--policy",
    type=one_of("neighbours", "finer", "camera"),
    multiple=True,
    help="Prefetch by this policy. It may be repeated.",
)
@click.option("--scene", metavar="FILE", help="The feedback's model, for the policy camera.")
@click.option("--cameras", metavar="FILE.csv", help="The path along which that model was seen.")
@output_option("FILE.nc", "Save the Run as netCDF.")
@top_option("Textures", 8)
@json_option
@reads_whole_files
def stream(
    open_file: Opener, file: str, output: str | None, top: int, as_json: bool, **options: Any
) -> None:
    """Stream tiles from saved feedback: pool size, blur, pop-in and prefetching."""
    from dx12lab.feedback.simulate import as_scene
    from dx12lab.reports.json_output import as_plain, json_text
    from dx12lab.reports.result_text import stream_text

    if output:
        check_suffix(output, *NETCDF)
    policies, scene, cameras = map(options.pop, ("policy", "scene", "cameras"))
    options["prefetch"] = policies or options["prefetch"]
    if (scene and not options["prefetch"]) or (cameras and not scene):
        raise click.UsageError("--cameras needs --scene, which needs --prefetch or --policy.")
    scene = scene and dx12lab.with_cameras(as_scene(scene), cameras)
    run = dx12lab.stream(open_file(file, "feedback"), scene=scene, **options)
    if output:
        dx12lab.save(run, output)
    if as_json:
        parameters = json.loads(run.attrs["parameters"])
        click.echo(json_text(as_plain(run.drop_dims("mapping")) | {"parameters": parameters}))
    else:
        click.echo(stream_text(run, most_rows=top))

"""The command line. Commands import what they need when they run, so that `--help` is quick."""

import gc
import signal
import sys
from enum import StrEnum, auto
from importlib.metadata import version
from pathlib import Path
from typing import Annotated, Literal, NoReturn

import typer
from typer import Argument, Option

from reportgen.cli import terminal
from reportgen.cli.options import (
    GATE_FAILED,
    UNUSABLE,
    Algorithm,
    Baseline,
    Config,
    Cp,
    Dp,
    Ep,
    Experts,
    Lang,
    MoeTp,
    Name,
    Out,
    Paths,
    Pp,
    Tags,
    Tp,
)
from reportgen.cli.record import record
from reportgen.errors import explained
from reportgen.messages import ENGLISH, Language, listed, say, speaking

app = typer.Typer(
    no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None
)


class Extra(StrEnum):
    iterations = auto()
    experts = auto()
    fusion = auto()


class Stopped(BaseException):
    """Ctrl-C or `kill`, as an exception that runs every clean-up and that Typer does not swallow."""


def main() -> None:
    gc.set_threshold(100_000)  # most objects here live to the end, and the default keeps searching them
    handlers = {number: signal.signal(number, _stop) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        app()
    except Stopped as stop:
        _fail("interrupted. Any earlier report is as it was", 128 + stop.args[0])
    except Exception as error:  # Python would exit with 1, which promises a report
        _fail(explained(error))
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)


def _stop(number: int, _: object) -> NoReturn:
    raise Stopped(number)


def _fail(message: str, status: int = UNUSABLE) -> NoReturn:
    terminal.error(message)
    sys.exit(status)


@app.callback(invoke_without_command=True)
def _options(show_version: Annotated[bool, Option("--version", help="Show the version.")] = False) -> None:
    """Turn the profile of a distributed AI job into one self-contained HTML report."""
    if show_version:
        terminal.write(f"reportgen {version('reportgen')}")
        raise typer.Exit


# Whatever follows the first word of the job's command is the job's, even with no `--` before it.
app.command(context_settings={"allow_interspersed_args": False})(record)


@app.command()
def build(
    paths: Paths,
    out: Out = Path("report"),
    name: Name = None,
    tag: Tags = None,
    steps: Annotated[str | None, Option(metavar="LIST", help="Only these steps, such as 3-7,9.")] = None,
    recording: Annotated[
        str | None, Option(metavar="N", help="Which recording of `list` to build. 1,2 joins two.")
    ] = None,
    quick: Annotated[
        bool, Option("--quick", help="Read kernels and traces only of the ranks that stand out.")
    ] = False,
    jobs: Annotated[int | None, Option(min=1, help="How many processes read at once.")] = None,
    scheduler: Annotated[str | None, Option(metavar="ADDRESS", help="Read on this Dask cluster.")] = None,
    no_cache: Annotated[
        bool, Option("--no-cache", help="Neither use nor keep digests of earlier builds.")
    ] = False,
    strict: Annotated[bool, Option("--strict", help="Exit with 1 if there are warnings.")] = False,
    baseline: Baseline = None,
    config: Config = None,
    lang: Lang = None,
    algorithm: Algorithm = None,
    tp: Tp = None,
    cp: Cp = None,
    dp: Dp = None,
    pp: Pp = None,
    ep: Ep = None,
    moe_tp: MoeTp = None,
    experts: Experts = None,
) -> None:
    """Build the report of a job from its captures."""
    from reportgen import pipeline
    from reportgen.cli.config import load_settings, parse_tags
    from reportgen.model.names import readable
    from reportgen.quick import is_advisable

    sizes = {"tp": tp, "cp": cp, "dp": dp, "pp": pp, "ep": ep, "moe_tp": moe_tp}
    settings = load_settings(
        config,
        name=name and readable(name),
        tags=parse_tags(map(readable, tag or [])),
        steps=steps,
        recording=recording,
        quick=quick or None,
        jobs=jobs,
        scheduler=scheduler,
        cache=False if no_cache else None,
        strict=strict or None,
        lang=lang,
        layout={"algorithm": algorithm, "experts": experts, **sizes},
    )
    progress = terminal.progress(settings.lang, lambda sources: is_advisable(sources, settings))
    run = pipeline.build(paths, out, settings, progress, baseline)
    with speaking(settings.lang):
        terminal.show_run(run, out)
    if settings.strict and run.warnings:
        raise typer.Exit(GATE_FAILED)


@app.command("list")
def list_recordings(
    paths: Paths,
    json: Annotated[bool, Option("--json", help="Print the list as JSON.")] = False,
    config: Config = None,
    lang: Lang = None,
) -> None:
    """List the recordings among the captures, newest first."""
    import msgspec

    from reportgen import pipeline
    from reportgen.cli.config import load_settings

    settings = load_settings(config, lang=lang)
    recordings, losses = pipeline.list_recordings(paths, settings, terminal.progress(settings.lang))
    with speaking(settings.lang):
        terminal.show_warnings(losses)
        if not json:
            terminal.write("\n".join(map(str, recordings)) or say("The input holds no rank's capture."))
    if json:
        typer.echo(msgspec.json.encode(recordings, enc_hook=str))


@app.command()
def publish(
    portal: Annotated[Path, Option(metavar="DIR", help="The portal's folder. It is created if need be.")],
    runs: Annotated[list[Path] | None, Argument(metavar="RUN", help="Saved runs to add.")] = None,
    remove: Annotated[list[str] | None, Option(metavar="ID", help="A run to drop. May be repeated.")] = None,
    lang: Annotated[Language | None, Option(help="The portal's language, which it remembers.")] = None,
) -> None:
    """Add saved runs to a team's portal, and build its static site."""
    from reportgen.portal import publish

    done = publish(runs or [], portal, remove or [], lang)
    outcomes = [
        *(say("Removed: {id}", id=id_) for id_ in done.removed),
        *(say("Added: {id}", id=id_) for id_ in done.added),
        *(say("Updated: {id}", id=id_) for id_ in done.updated),
        *(say("Already there: {id}", id=id_) for id_ in done.present),
    ]
    # Not the remembered language: a script that reads these lines must not depend on who published last.
    with speaking(lang or ENGLISH):
        for outcome in outcomes:
            terminal.write(outcome)
        for id_ in done.uncompared:
            lost = say(
                "warning: {id}: its earlier comparison was of other step times, and is dropped. Compare it again.",
                id=id_,
            )
            terminal.write(lost, "yellow", stderr=True)
        for id_, keys in done.kept_tags.items():
            kept = say(
                "note: {id} keeps its earlier tags: {keys}. To remove one, build with --tag KEY= and publish again.",
                id=id_,
                keys=listed(keys),
            )
            terminal.write(kept, stderr=True)
        terminal.write(say("Portal: {path}", path=str(done.home)))


@app.command()
def compare(
    base: Annotated[Path, Argument(metavar="BASE", help="The baseline: a saved run, or captures.")],
    run: Annotated[Path, Argument(metavar="RUN", help="The run to judge: a saved run, or captures.")],
    out: Out = Path("report"),
    fail_above: Annotated[
        float | None, Option(metavar="PERCENT", min=0, help="Exit with 1 if the step is slower by more.")
    ] = None,
    name: Name = None,
    tag: Tags = None,
    lang: Lang = None,
) -> None:
    """Build the report of a run, with what changed since a baseline."""
    from reportgen import pipeline
    from reportgen.cli.config import load_settings, parse_tags
    from reportgen.model.names import readable

    settings = load_settings(
        None, name=name and readable(name), tags=parse_tags(map(readable, tag or [])), lang=lang
    )
    compared = pipeline.build([run], out, settings, terminal.progress(settings.lang), base)
    with speaking(settings.lang):
        terminal.show_run(compared, out)
    if fail_above is not None and compared.comparison and compared.comparison.is_slower_by(fail_above):
        phase = compared.comparison.baseline.phase
        failure = (
            say(
                "The gate failed: a {phase} step is more than {limit:g}% slower.",
                phase=phase,
                limit=fail_above,
            )
            if phase
            else say("The gate failed: the step is more than {limit:g}% slower.", limit=fail_above)
        )
        terminal.write(failure.to(settings.lang), "red", stderr=True)
        raise typer.Exit(GATE_FAILED)


@app.command()
def demo(out: Out = Path("report"), lang: Lang = None) -> None:
    """Simulate a 64-rank job with one straggler, and build its report."""
    from reportgen import pipeline

    language = lang or ENGLISH
    run = pipeline.demo(out, terminal.progress(language), language)
    with speaking(language):
        terminal.show_run(run, out)


@app.command()
def simulate(
    out: Annotated[Path, Option("--out", "-o", help="A new or empty folder for the captures.")],
    tp: Annotated[int, Option(help="Tensor parallel size.")] = 2,
    dp: Annotated[int, Option(help="Data parallel size.")] = 2,
    pp: Annotated[int, Option(help="Pipeline parallel size.")] = 2,
    steps: Annotated[int, Option(help="How many steps to capture.")] = 2,
    microbatches: Annotated[int, Option(help="Micro-batches in a step.")] = 4,
    layers: Annotated[int, Option(help="Layers on each stage.")] = 2,
    seed: Annotated[int, Option(help="Picks the noise.")] = 0,
    noise: Annotated[float, Option(help="The relative deviation of each duration.")] = 0.01,
    fault: Annotated[
        list[str] | None, Option(help="Such as slow-compute:rank=3,factor=1.3. May be repeated.")
    ] = None,
    clock_skew: Annotated[float, Option(metavar="SECONDS", help="How far hosts' clocks differ.")] = 0,
    overlap: Annotated[bool, Option("--overlap", help="Reduce gradients beside the backward pass.")] = False,
    prefetch: Annotated[
        bool, Option("--prefetch", help="Gather parameters beside the forward pass.")
    ] = False,
    ragged: Annotated[bool, Option("--ragged", help="Start and stop each profiler at its own time.")] = False,
    hidden_barrier: Annotated[bool, Option("--hidden-barrier", help="Add an unrecorded barrier.")] = False,
    missing_rank: Annotated[list[int] | None, Option(help="A rank to leave out. May be repeated.")] = None,
    form: Annotated[Literal["text", "db"], Option(help="The profiler's export type.")] = "text",
    detail: Annotated[Literal["summary", "kernels", "trace"], Option(help="What to record.")] = "kernels",
    extra: Annotated[
        list[Extra] | None, Option("--with", help="Another input to write. May be repeated.")
    ] = None,
) -> None:
    """Write the Ascend captures of a simulated training job."""
    from reportgen.simulate import Job, parse_fault, write_captures, write_extras

    job = Job(
        tp=tp,
        dp=dp,
        pp=pp,
        steps=steps,
        microbatches=microbatches,
        layers=layers,
        seed=seed,
        noise=noise,
        faults=tuple(map(parse_fault, fault or [])),
        clock_skew_s=clock_skew,
        overlap=overlap,
        prefetch=prefetch,
        ragged=ragged,
        hidden_barrier=hidden_barrier,
        missing_ranks=tuple(missing_rank or []),
        form=form,
        detail=detail,
    )
    write_captures(job, out)
    write_extras(extra or [], out, seed)
    terminal.write(f"Simulated captures: {out}")


@app.command()
def layout(
    out: Annotated[Path | None, Option("--out", "-o", help="The folder to write the page to.")] = None,
    json: Annotated[bool, Option("--json", help="Print the groups as JSON.")] = False,
    config: Config = None,
    lang: Lang = None,
    algorithm: Algorithm = None,
    tp: Tp = None,
    cp: Cp = None,
    dp: Dp = None,
    pp: Pp = None,
    ep: Ep = None,
    moe_tp: MoeTp = None,
    experts: Experts = None,
) -> None:
    """Show a parallel layout, with no capture."""
    from reportgen import pipeline
    from reportgen.cli.config import load_settings
    from reportgen.layout import Layout

    sizes = {"tp": tp, "cp": cp, "dp": dp, "pp": pp, "ep": ep, "moe_tp": moe_tp}
    settings = load_settings(config, lang=lang, layout={"algorithm": algorithm, "experts": experts, **sizes})
    chosen = Layout.of(**settings.layout)
    if json:
        typer.echo(pipeline.layout_json(chosen))
    if out or not json:
        pipeline.draw_layout(chosen, out or Path("report"), settings.lang)
    if not json:
        with speaking(settings.lang):
            terminal.show_report(out or Path("report"))

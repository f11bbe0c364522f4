"""A report in the terminal. The page and the JSON have what is cut here."""

from __future__ import annotations

from collections.abc import Mapping

from rich.console import Group
from rich.table import Table
from rich.text import Text

from ..attribution.report.shapes import CulpritShape, ReportShape, SystemShape
from ..model import Stage
from ..text import counted
from .render import console, grid, safe, section

_BAR = 30
_ADVISED, _LISTED, _REMARKS = 3, 10, 3
_QUOTE_CHARS = 160


def print_report(report: ReportShape, problems: int) -> None:
    console.print(_headline(report, problems))
    if report["stages"]:
        section("By stage", _stages(report))
    if report["culprits"]:
        section("By guilty operation, with the most failures that a repair could rescue", _culprits(report))
    if report["repeated"]:
        section("Single operations that spoiled several answers", _repeated(report))
    if report["systems"]:
        section("By system", _systems(report))
    if report["typical"]:
        section("Typical cases", _typical(report))
    if report["doubts"]:
        doubts = grid("bold")
        for doubt in report["doubts"][:_REMARKS]:
            doubts.add_row(f"{doubt['failures']:>3}", safe(doubt["text"]))
        section("The commonest reasons for doubt", doubts)
    if report["culprits"]:
        console.print("\nWhat to fix first", style="bold")
        _print_advice(report)
    elif report["doubtful"] or report["undetermined"]:
        console.print("\nNo operation is blamed with confidence. `memtap explain` shows each verdict's evidence.")


def _headline(report: ReportShape, problems: int) -> Text:
    if not report["cases"]:
        return Text("No case could be run.", "bold yellow")
    line = Text(f"{counted(report['failures'], 'failure')} in {counted(report['cases'], 'case')}", "bold")
    if report["failures"]:
        apart = f"{report['doubtful']:,} doubtful, {report['undetermined']:,} undetermined"
        line = Text.assemble(line, f": {report['attributed']:,} attributed, {apart}")
    return Text.assemble(line, ".", (" Some cases could not be run." * bool(problems), "yellow"))


def _stages(report: ReportShape) -> Table:
    table = grid("", "bold")
    unit = _BAR / max(_BAR, *(each["attributed"] + each["doubtful"] for each in report["stages"]))
    solid, light = ("#", ".") if console.options.ascii_only else ("█", "░")
    for each in report["stages"]:
        sure, doubtful = (count and max(1, round(count * unit)) for count in (each["attributed"], each["doubtful"]))
        more = f" +{each['doubtful']:,} doubtful" * bool(doubtful)
        bar = Text.assemble((solid * sure, "red"), (light * doubtful + more, "dim"))
        table.add_row(each["stage"], f"{each['attributed']:>3}", bar)
    return table


def _mix(stages: Mapping[Stage, int]) -> str:
    return ", ".join(f"{count:,} {stage}" for stage, count in sorted(stages.items(), key=lambda item: -item[1]))


def _name(report: ReportShape, culprit: CulpritShape) -> Text:
    several = len(report["recordings"]) > 1
    whose = [f"agent {culprit['agent']}"] * bool(culprit["agent"]) + [culprit["recording"]] * several
    return Text.assemble(safe(culprit["label"]), safe(f" ({', '.join(whose)})" if whose else "", "dim"))


def _culprits(report: ReportShape) -> Table:
    table, culprits = grid("bold"), report["culprits"]
    for culprit in culprits[:_LISTED]:
        about = Text.assemble(_name(report, culprit), (f"  {_mix(culprit['stages'])}", "dim"))
        table.add_row(f"{culprit['rescues_at_most']:>3}", about)
    if rest := culprits[_LISTED:]:
        table.add_row(f"{sum(each['rescues_at_most'] for each in rest):>3}", Text(f"{len(rest):,} more", "dim"))
    return table


def _repeated(report: ReportShape) -> Table:
    table = grid("bold")
    for each in report["repeated"][:_REMARKS]:
        operation = each["operation"]
        where = f" in {each['recording']}" * (len(report["recordings"]) > 1)
        about = Text.assemble((operation["kind"], "cyan"), safe(f" {operation['id']}{where}  ", "dim"))
        table.add_row(f"{each['failures']:>3}", Text.assemble(about, safe(operation["preview"], limit=_QUOTE_CHARS)))
    if rest := report["repeated"][_REMARKS:]:
        table.add_row("", Text(f"and {len(rest):,} more", "dim"))
    return table


def _systems(report: ReportShape) -> Group:
    return Group(*(_system(system, len(report["recordings"]) > 1) for system in report["systems"]))


def _system(system: SystemShape, several: bool) -> Text:
    parts = [f"{part} {system[part]}" for part in ("agent", "library", "store", "model") if system[part]]
    name = f"{system['recording']}: " * several + (", ".join(parts) or "nothing is known of it")
    apart = [f"{system[kind]:,} {kind}" for kind in ("doubtful", "undetermined") if system[kind]]
    detail = ", ".join(filter(None, (_mix(system["stages"]), *apart)))
    counts = f"\n  {system['failures']:,} of {system['cases']:,} failed"
    return Text.assemble(safe(name, "cyan"), counts, (f": {detail}" if detail else "", "dim"))


def _typical(report: ReportShape) -> Table:
    table = grid("bold red")
    for case in report["typical"][:_ADVISED]:
        verdict, facts = case["verdict"], grid("dim")
        for name, text in (("Asked", case["question"]), ("Expected", case["expected"]), ("Answered", case["reply"])):
            if text:
                facts.add_row(name, safe(text, limit=_QUOTE_CHARS))
        facts.add_row("Why", safe(verdict["summary"]))
        if cause := verdict["cause"]:
            facts.add_row("Cause", Text.assemble((cause["kind"], "cyan"), (f" {cause['id']}", "dim")))
        if table.rows:
            table.add_row()
        table.add_row(verdict["stage"], facts)
    return table


def _print_advice(report: ReportShape) -> None:
    told: list[list[str]] = []
    for culprit in report["culprits"][:_ADVISED]:
        table = grid("bold")
        rescues = f": at most {culprit['rescues_at_most']:,} of {counted(report['failures'], 'failure')}"
        table.add_row(f"  {culprit['rank']}.", Text.assemble(_name(report, culprit), rescues, style="bold"))
        if culprit["opening"]:
            table.add_row("", Text.assemble("“", safe(culprit["opening"], limit=_QUOTE_CHARS // 2), "”", style="dim"))
        for advice in culprit["advice"][:2]:
            table.add_row("", safe(advice["text"]))
        console.print(table)
        if culprit["commands"] not in told:
            told.append(culprit["commands"])
            for command in culprit["commands"]:  # On one line however long, so that it can be copied.
                console.print(safe(f"      {command}", "cyan"), soft_wrap=True)

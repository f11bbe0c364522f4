"""A replay from start to end: plan, show the cost, send, and report."""

from __future__ import annotations

from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING

import click

from ..attribution import find_answer
from ..attribution.judges import Judge
from ..attribution.lookup import find_operation
from ..attribution.replay.ablation import Ablation
from ..attribution.replay.changes import Changes, plan_changes
from ..attribution.replay.conclusions import Trial, conclude
from ..attribution.replay.cost import Cost
from ..attribution.replay.counterfactuals import lost_facts, plan_test
from ..attribution.replay.endpoint import Endpoint, EndpointError
from ..attribution.replay.grading import Goal
from ..attribution.replay.plans import Plan, control
from ..attribution.replay.prompt import Prompt
from ..attribution.replay.requests import caveats
from ..attribution.replay.shapes import Shape, ablation_shape, plan_shape, trials_shape
from ..errors import InputError, MemtapError
from ..patches import read_patch
from ..recorder.redaction.queries import Queries
from ..store import Recording
from . import replay_views as views
from .cases import BadRow, Case
from .output import print_json
from .session import progress_bar
from .spending import Spending
from .verdicts import Batch, explain_case, explain_cases, gather_cases, print_problems, recorded_case

if TYPE_CHECKING:
    from .replay import Wishes


@dataclass
class Replay:
    recording: Recording
    judge: Judge
    endpoint: Endpoint
    spending: Spending
    wishes: Wishes
    as_json: bool

    # One call

    def one(self, case: Case) -> None:
        graph, wishes = self.recording.graph, self.wishes
        case = recorded_case(graph, case)
        if case.operation is None:
            operation = find_answer(graph, question=case.question, user=case.user)
        else:
            operation = find_operation(graph, case.operation, user=case.user)
        case = case._replace(operation=operation.id, question=None)
        flag = self.recording.journal.feedback.flags([operation.id]).get(operation.id)
        has_goal = _goal(case) != Goal()
        if flag and not (has_goal or wishes.as_is):
            click.echo("This answer is flagged as wrong, so the flag is used. --as-is sets it aside.", err=True)
            case = case._replace(expected=flag.expected, evidence=flag.evidence, claim=flag.claim)
        is_test = operation.kind == "generate" and (has_goal or flag is not None)
        if is_test and not (wishes.as_is or wishes.ablate or wishes.has_changes):
            verdict = explain_case(graph, case, self.judge)
            prompt = Prompt(self.recording, verdict.answer, self.judge, case.user)
            plan = plan_test(prompt, verdict, _goal(case), wishes.samples)
            # With no verdict to test, it is still worth knowing whether the answer comes again.
            self._send(plan._replace(arms=plan.arms or (control(prompt),)))
            return
        prompt = Prompt(self.recording, operation, self.judge, case.user)
        if wishes.ablate:
            self._ablate(Ablation(prompt, _goal(case), wishes.samples, wishes.limit))
        else:
            self._send(plan_changes(prompt, self._changes(case), _goal(case), wishes.samples))

    def _changes(self, case: Case) -> Changes:
        wishes, lost = self.wishes, list[str]()
        if wishes.restore_lost:
            if not _goal(case).wanted:
                raise InputError("--restore-lost needs --expected or --evidence, to know which fact to look for.")
            verdict = explain_case(self.recording.graph, case, self.judge)
            if not (lost := lost_facts(verdict)):
                raise InputError(f"The verdict is {verdict.stage}, and found no lost fact. Give one with --restore.")
        patch = None if wishes.patch is None else read_patch(wishes.patch)
        recorded = Queries(self.recording.graph, case.user).text
        restore = (*lost, *map(recorded, wishes.restore))
        remove = tuple(recorded(what) if " " in what else what for what in wishes.remove)  # An id has no spaces.
        return Changes(restore, remove, wishes.prompt, patch, wishes.temperature, wishes.max_tokens)

    def _send(self, plan: Plan) -> None:
        cost = plan.cost(self.endpoint)
        results = None
        if self._agree(cost, plan.prompt):
            with progress_bar("Sending", len(plan.arms) * plan.samples) as advance:
                results = plan.run(self.endpoint, advance)
        conclusion = conclude(plan, results) if plan.verdict and results is not None else None
        if self.as_json:
            self._print_json(plan_shape(plan, results, conclusion), cost)
        elif results is None:
            views.print_unsent(plan)
        else:
            views.print_results(plan, results, conclusion)
        self.endpoint.finish()

    def _ablate(self, ablation: Ablation) -> None:
        cost = ablation.cost(self.endpoint)
        scores = None
        if self._agree(cost, ablation.prompt):
            with progress_bar("Sending", cost.calls + cost.kept) as advance:
                scores = ablation.run(self.endpoint, advance)
        if self.as_json:
            self._print_json(ablation_shape(ablation, scores), cost)
        else:
            views.print_ablation(ablation, scores)
        self.endpoint.finish()

    def _agree(self, cost: Cost, *prompts: Prompt) -> bool:
        for caveat in dict.fromkeys(caveat for prompt in prompts for caveat in caveats(prompt.as_recorded)):
            click.echo(caveat, err=True)
        if self.recording.journal.redactions.all():
            click.echo("This recording is redacted: the model gets pseudonyms, and no images or files.", err=True)
        return self.spending.agree(cost, self.endpoint)

    def _print_json(self, shape: Shape, cost: Cost) -> None:
        spent = asdict(self.endpoint.spent)
        cost_shape = self.spending.cost_shape(cost, self.endpoint)
        print_json({**shape, "dry_run": self.spending.dry_run, "cost": cost_shape, "spent": spent})

    # Many verdicts

    def many(self, user: str | None) -> None:
        """A row that cannot be sent spoils no other, and an endpoint that fails loses none of the tests before it."""
        cases = gather_cases(self.recording, self.wishes.cases)
        batch = explain_cases(self.recording.graph, cases, self.judge, user=user)
        plans, cost, unplanned = self._plan_all(batch)
        print_problems(batch._replace(bad=sorted([*batch.bad, *unplanned])))
        if self._agree(cost, *(plan.prompt for _, plan in plans if plan.arms)):
            trials, failures = self._test_all(plans)
        else:
            trials, failures = [Trial(line, plan) for line, plan in plans], []
        right = sum(verdict.stage == "none" for verdict in batch.verdicts)
        left = len(batch.explained) - right - len(trials)
        if self.as_json:
            self._print_json({**trials_shape(trials), "answered_rightly": right, "not_tested": left}, cost)
        else:
            views.print_trials(trials, right, left)
        print_problems(Batch(cases._replace(notice=None), [], failures))
        if batch.bad or unplanned or failures:
            raise click.exceptions.Exit(2)
        self.endpoint.finish()

    def _plan_all(self, batch: Batch) -> tuple[list[tuple[int, Plan]], Cost, list[BadRow]]:
        plans: list[tuple[int, Plan]] = []
        cost, bad = Cost(), list[BadRow]()
        for case, verdict in batch.explained:
            if verdict.stage != "none" and len(plans) != self.wishes.limit:
                try:
                    prompt = Prompt(self.recording, verdict.answer, self.judge, case.user)
                    plan = plan_test(prompt, verdict, _goal(case), self.wishes.samples)
                    cost = cost.plus(plan.cost(self.endpoint))
                    plans.append((case.line, plan))
                except InputError as error:
                    bad.append(BadRow(case.line, str(error)))
        return plans, cost, bad

    def _test_all(self, plans: list[tuple[int, Plan]]) -> tuple[list[Trial], list[BadRow]]:
        trials: list[Trial] = []
        failures: list[BadRow] = []
        with progress_bar("Testing", len(plans)) as advance:
            for line, plan in plans:
                try:
                    results = plan.run(self.endpoint)
                    trials.append(Trial(line, plan, results, conclude(plan, results)))
                except MemtapError as error:
                    if not (isinstance(error, EndpointError) and error.is_about_the_request):
                        return trials, [*failures, BadRow(line, f"{error} The cases from here on were not tested.")]
                    failures.append(BadRow(line, str(error)))
                advance(1)
        return trials, failures


def _goal(case: Case) -> Goal:
    return Goal(case.expected, case.evidence, case.claim)

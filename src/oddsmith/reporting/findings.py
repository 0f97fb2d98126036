"""All that a report tells, before it is put in words and drawn."""

from dataclasses import dataclass

from oddsmith.evaluation.classes import ClassEvaluation
from oddsmith.evaluation.pipeline import Evaluation
from oddsmith.evaluation.profits import Profit
from oddsmith.mining.model import MiningModel
from oddsmith.model.model import Model
from oddsmith.reporting.origins import Origin
from oddsmith.reporting.stakes import Stakes, example_stakes
from oddsmith.reporting.targets import Target


@dataclass(frozen=True)
class Findings:
    model: Model | MiningModel
    title: str | None
    targets: list[Target]
    #: By target. Without data there are none.
    evaluations: dict[str, Evaluation]
    origin: Origin
    stakes: Stakes | None
    #: On what the report leaves out.
    omissions: list[str]

    def profit(self, result: ClassEvaluation) -> tuple[Stakes, Profit]:
        stakes = self.stakes or example_stakes(result)
        return stakes, result.profit(stakes.revenue, stakes.cost)

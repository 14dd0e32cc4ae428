"""A recipe: every setting of a run."""

from typing import Any, Literal, get_args

from pydantic import Field, model_validator

from ..agents.settings import Settings
from ..agents.tasks import TaskSettings
from ..runtime.debate_settings import AgentSettings, DebateSettings, JudgeSettings
from ..runtime.model_settings import ModelSettings
from ..runtime.team import Team, make_team
from ..studies.eval_settings import EvalSettings
from ..studies.fingerprint.settings import FingerprintSettings
from ..studies.sweep.settings import SweepSettings
from ..studies.team.settings import ScalingSettings
from ..trainers.settings import GrpoSettings, Ladder, SftSettings, TrainSettings
from ..trainers.vectors_settings import VectorSettings
from .serve_settings import ServeSettings

StageName = Literal["debate", "sft", "grpo", "vectors", "eval", "sweep", "scaling"]
STAGES: tuple[StageName, ...] = get_args(StageName)
_PAPER = {"sft": {"ladder": dict.fromkeys(Ladder.model_fields, 0) | {"full": 1}}, "grpo": {"reward": "paper"}}
_PAPER_UNLESS_SET = {"sft": {"keep": "majority"}, "grpo": {}}


class Recipe(Settings):
    stages: tuple[StageName, ...] = Field(default=("debate", "sft", "grpo", "vectors", "eval"), min_length=1)
    """The stages that `moot run` does."""
    seed: int = Field(default=0, ge=0, lt=2**32)
    """Seeds generated problems, ties, training, and sampling on the transformers engine."""
    method: Literal["moot", "paper"] = "moot"
    """`paper` trains as "Latent Agents" does, in place of whatever `sft.ladder` and `grpo.reward` say."""
    student: str | None = None
    """The model to train. The default is `model.name`."""
    model: ModelSettings = ModelSettings()
    """The model behind every agent and judge that names no other."""
    task: TaskSettings = TaskSettings()
    """The problems to debate and to train on."""
    debate: DebateSettings = DebateSettings()
    """How debates go."""
    agents: dict[str, AgentSettings] = {}
    """What sets one agent apart, as `[agents.agent_2]`."""
    judges: dict[str, JudgeSettings] = {}
    """Judges by name, as `[judges.strict]`. Several make a panel."""
    train: TrainSettings = TrainSettings()
    """Where training runs."""
    sft: SftSettings = SftSettings()
    """Training on debates."""
    grpo: GrpoSettings = GrpoSettings()
    """Training on rewards."""
    vectors: VectorSettings = VectorSettings()
    """Agent vectors."""
    eval: EvalSettings = EvalSettings()
    """The comparison of methods."""
    sweep: SweepSettings = SweepSettings()
    """The steering studies."""
    scaling: ScalingSettings = ScalingSettings()
    """The team-size study."""
    fingerprint: FingerprintSettings = FingerprintSettings()
    """The attribution study's larger classifiers."""
    serve: ServeSettings = ServeSettings()
    """The endpoint."""

    @model_validator(mode="before")
    @classmethod
    def _as_the_paper(cls, data: Any) -> Any:
        if not isinstance(data, dict) or data.get("method") != "paper":
            return data
        given = {name: keys for name in _PAPER if isinstance(keys := data.get(name, {}), dict)}
        return data | {name: _PAPER_UNLESS_SET[name] | keys | _PAPER[name] for name, keys in given.items()}

    @property
    def base_model(self) -> str:
        """The model that training starts from."""
        return self.student or self.model.name

    def team(self) -> Team:
        return make_team(self.model, self.debate, self.task, self.agents, self.judges, self.seed)

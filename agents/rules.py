"""The settings that say how a debate goes."""

from typing import Literal

from pydantic import Field

from .settings import Settings

Channel = Literal["names", "models", "order", "mentions"]


class Rules(Settings):
    protocol: str = "debate"
    """`debate`, `in_turn`, `sides`, `adaptive`, `statements`, or your own `module:function`."""
    rounds: int = Field(default=2, ge=1, le=100)
    """The most rounds, the first included."""
    peers: Literal["all", "ring", "star", "random", "none"] = "all"
    """Whose replies an agent reads. The hub of `star` is the first agent."""
    peer_count: int = Field(default=1, ge=1)
    """How many peers `random` draws."""
    layout: Literal["shared", "classic"] = "shared"
    """`shared` gives all agents one transcript, so a prefix cache reads it once. `classic` is a chat each."""
    order: Literal["reasoning_first", "answer_first"] = "reasoning_first"
    """Whether a reply ends or starts with its answer."""
    verdict: str = "majority"
    """`majority`, `plurality`, `supermajority`, `unanimity`, `ranked`, `approval`, `geometric_mean`,
    `median`, `judge`, or your own `module:function`."""
    threshold: float = Field(default=2 / 3, gt=0.5, le=1)
    """The share of agents that `supermajority` needs."""
    lead: int = Field(default=4, ge=1)
    """How many votes ahead an answer must be for the `adaptive` protocol to stop asking."""
    stop_early: bool = True
    """End a debate after a unanimous round."""
    anonymity: Literal["off", "named", "hidden", "rewritten"] = "off"
    """`off` shows seats, `named` adds personas and models, `hidden` shows none, `rewritten` hides style."""
    reveal: tuple[Channel, ...] = ()
    """Channels that `hidden` and `rewritten` leave as `named` has them, to measure one at a time."""

    def hides(self, channel: Channel) -> bool:
        return self.anonymity in ("hidden", "rewritten") and channel not in self.reveal

"""The `[serve]` section of a recipe."""

from ipaddress import ip_address

from pydantic import Field

from ..agents.settings import Settings
from ..runtime.model_settings import PoolSettings


class ServeSettings(Settings):
    host: str = Field(default="127.0.0.1", min_length=1)
    """The address to listen on. Any but loopback needs an API key."""
    port: int = Field(default=8000, ge=1, le=65535)
    """The port to listen on."""
    replicas: PoolSettings = PoolSettings()
    """Loaded copies of the model: a number, or `{min, max}` to follow the load."""
    api_key_env: str = "MOOT_API_KEY"
    """The environment variable that holds the key which clients must send."""
    admin_key_env: str = "MOOT_ADMIN_KEY"
    """The variable that holds the key for changing vectors and defaults. Unset, nothing can be changed."""
    state: str | None = None
    """The folder that keeps those changes. The default is `serve/` in the run."""
    debate: bool = True
    """Also serve the explicit debate, whose models load when it is first asked for."""
    max_tokens: int = Field(default=4096, ge=1)
    """The most tokens in one reply, and the default for a chat request that sets no limit."""
    max_choices: int = Field(default=16, ge=1)
    """The most replies to one request: `n` times the number of prompts."""
    max_strength: float = Field(default=20, gt=0)
    """The largest steering strength, in either direction."""
    max_body_bytes: int = Field(default=2**20, ge=1)
    """The largest request body."""
    max_queued: int = Field(default=256, ge=1)
    """Requests that may wait at each busy replica. Further ones get a 503 at once."""

    @property
    def is_loopback(self) -> bool:
        try:
            return ip_address(self.host).is_loopback
        except ValueError:
            return self.host == "localhost"

    @property
    def origin(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"http://{host}:{self.port}"

    @property
    def base_url(self) -> str:
        return f"{self.origin}/v1"

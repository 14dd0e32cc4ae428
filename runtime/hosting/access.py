"""Whether a joined cluster's nodes have the credentials that this command has. No secret is sent to them."""

import os

from ..progress import console
from .nodes import ask_nodes, living_nodes

_STORAGE = (
    "AWS_ACCESS_KEY_ID",
    "AWS_SECRET_ACCESS_KEY",
    "AWS_SESSION_TOKEN",
    "AWS_ENDPOINT_URL",
    "GOOGLE_APPLICATION_CREDENTIALS",
    "AZURE_STORAGE_CONNECTION_STRING",
    "AZURE_STORAGE_ACCOUNT_KEY",
)


def warn_of_missing_credentials() -> None:
    """Call it inside a Ray session. A node may need none, having a role of its own or a cached model."""
    if "RAY_ADDRESS" not in os.environ or not (own := _credentials()):
        return
    nodes = living_nodes()
    lacking = [(node, own - has) for node, has in zip(nodes, ask_nodes(_credentials, nodes), strict=True)]
    if lacking := [(node["NodeManagerAddress"], names) for node, names in lacking if names]:
        names = ", ".join(sorted({name for _, names in lacking for name in names}))
        console.print(
            f"Workers on {len(lacking)} of the {len(nodes)} nodes, such as {lacking[0][0]}, lack {names}. "
            "Moot sends no secret to a cluster: if they need these, set them where Ray starts on each node, "
            "or in the job's runtime_env."
        )


def _credentials() -> set[str]:
    """Their names."""
    from huggingface_hub import get_token

    return {name for name in _STORAGE if os.environ.get(name)} | ({"HF_TOKEN"} if get_token() else set())

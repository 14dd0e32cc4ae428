import os
import secrets

import pytest

# Ray reads these when it is first imported, which a test module may do before any session starts.
os.environ.update(
    RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0", RAY_AUTH_MODE="token", RAY_AUTH_TOKEN=secrets.token_hex(32)
)
os.environ.pop("RAY_ADDRESS", None)


@pytest.fixture(scope="module")
def ray_cluster():
    from moot.runtime.ray_session import ray_session

    with ray_session():
        yield


@pytest.fixture(scope="session")
def tiny_model(tmp_path_factory):
    from support.models import save_tiny_model

    return save_tiny_model(tmp_path_factory.mktemp("tiny"))

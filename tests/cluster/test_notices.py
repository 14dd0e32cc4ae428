"""What an actor finds out reaches the user, though the actor's own output does not."""

from support.commands import moot
from support.server import Server, error, solve


def test_the_user_is_told_once_of_a_default_that_is_dropped(ray_cluster, tmp_path, capsys):
    refusal = "Unsupported parameter: 'temperature'."
    with Server(lambda body: error(400, refusal) if "temperature" in body else solve(body), 0.2) as server:
        assert moot("debate", server, tmp_path / "run", "--limit", 8, debate__sampling__max_tokens=99) == 0
    assert capsys.readouterr().err.count("rejects Moot's default temperature") == 1

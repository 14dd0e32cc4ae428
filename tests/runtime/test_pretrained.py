import json
import shutil
from pathlib import Path

import fsspec
import pytest

from moot.agents.errors import InputError
from moot.runtime.engines.model_check import check_model
from moot.runtime.engines.transformers.engine import load_model
from moot.runtime.steering.hooks import decoder_layers
from support.families import FAMILIES, save_family
from support.models import SMALL


def configured(**changes):
    def change(folder):
        file = folder / "config.json"
        file.write_text(json.dumps(json.loads(file.read_text()) | changes))

    return change


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (configured(model_type="bert", architectures=["BertForMaskedLM"]), "does not continue text"),
        (configured(model_type="t5", is_encoder_decoder=True), "does not continue text"),
        (configured(architectures=["LlamaForSequenceClassification"]), "does not continue text"),
        (configured(model_type="homemade"), "of the type 'homemade'"),
        (lambda folder: (folder / "model.safetensors").rename(folder / "pytorch_model.bin"), "pickle"),
        (lambda folder: (folder / "chat_template.jinja").unlink(), "no chat template"),
        (lambda folder: (folder / "config.json").write_text("{"), "cannot be read"),
        (lambda folder: (folder / "tokenizer.json").write_text("{"), "cannot be read"),
    ],
)
def test_a_model_that_cannot_work_is_refused_here_or_at_a_url(tiny_model, tmp_path, damage, message):
    folder = Path(shutil.copytree(tiny_model, tmp_path / "model"))
    damage(folder)
    for name in (str(folder), f"file://{folder}"):
        with pytest.raises(InputError, match=message):
            check_model(name)


def test_checking_a_model_fetches_no_weights(tiny_model, monkeypatch):
    check_model(SMALL)
    memory, fetched = fsspec.filesystem("memory"), []
    memory.put(tiny_model, "/checked", recursive=True)
    get_file = memory.get_file
    monkeypatch.setattr(memory, "get_file", lambda file, to: get_file(file, to) or fetched.append(file))
    check_model("memory://checked")
    assert "/checked/config.json" in fetched
    assert "/checked/model.safetensors" not in fetched


@pytest.mark.parametrize("family", [name for name, family in FAMILIES.items() if family.wrapper])
def test_a_multimodal_wrapper_loads_and_its_layers_are_the_language_models(tmp_path, family):
    check_model(path := save_family(tmp_path, family))
    model, _ = load_model(path)
    assert decoder_layers(model) is model.model.language_model.layers

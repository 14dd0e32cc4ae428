"""vLLM brings `mistral_common`, with which transformers would read Mistral's tokenizer as another class."""

import shutil
from importlib.resources import files

import torch
from transformers import AutoTokenizer

from moot.agents.debate.chat import user
from moot.agents.debate.transcript import END
from moot.runtime.engines.tokens import encode_chat
from moot.trainers.config import Lora
from moot.trainers.model.student import Student
from support.families import save_family


def test_a_student_with_mistrals_own_tokenizer_file_is_saved_with_its_tags(tmp_path):
    base = save_family(tmp_path / "base", "Mistral")
    shutil.copyfile(files("mistral_common") / "data/tekken_240718.json", f"{base}/tekken.json")
    assert type(AutoTokenizer.from_pretrained(base)).__name__ == "MistralCommonBackend"
    Student.load(base, Lora(), [END], torch.float32).save_merged(tmp_path / "model")
    saved = AutoTokenizer.from_pretrained(tmp_path / "model")
    assert len(saved.encode(END, add_special_tokens=False)) == 1
    assert saved.decode(encode_chat(saved, [user("Q")])) == "<s>[INST] Q[/INST]"

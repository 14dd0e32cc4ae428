"""A tiny random model of each family, with the real architecture, chat template and special tokens.

The templates are the copies that TRL ships. The vocabulary is one token for each byte.
"""

import json
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path

from .models import byte_tokenizer

TEMPLATES = Path(find_spec("trl").origin).parent / "chat_templates"  # Importing TRL takes seconds.


@dataclass(frozen=True)
class Family:
    architecture: str
    """The `model_type` of its config."""
    template: str
    """The name of TRL's copy."""
    special: str
    """Its special tokens, with spaces between."""
    ends: str
    """The tokens that end a reply. The first is the tokenizer's own end token."""
    bos: str | None = None
    pad: str | None = None
    plain: str = ""
    """Added tokens that the real tokenizer does not mark as special."""
    text: dict = field(default_factory=dict)
    """The language model's settings, over `SIZES`."""
    wrapper: dict = field(default_factory=dict)
    """A multimodal wrapper's settings. A value that is one of its tokens stands for that token's id."""
    processor: str | None = None


SIZES = {
    "hidden_size": 64,
    "intermediate_size": 128,
    "num_hidden_layers": 4,
    "num_attention_heads": 2,
    "num_key_value_heads": 1,
    "head_dim": 32,
    "max_position_embeddings": 8192,
}
# As deep as the language model, so that a search for its layers by their number finds the wrong ones.
TOWER = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 4, "num_attention_heads": 2}
EXPERTS = {"num_experts_per_tok": 2, "moe_intermediate_size": 32}
WINDOWS = {"sliding_window": 16, "layer_types": ["sliding_attention", "full_attention"] * 2}

CHATML = {"special": "<|im_start|>", "ends": "<|im_end|> <|endoftext|>", "pad": "<|endoftext|>"}
THINK = "<think> </think>"
MISTRAL = {"ends": "</s>", "bos": "<s>"}
GEMMA = {"ends": "<eos> <end_of_turn>", "bos": "<bos>", "pad": "<pad>"}
GEMMA_4 = {
    "special": "<|turn> <|think|> <|channel> <channel|> <|image> <image|> <|image|> <|audio|> <|video|>",
    "ends": "<eos> <turn|>",
    "bos": "<bos>",
    "pad": "<pad>",
    "wrapper": {
        "vision_config": TOWER | {"num_key_value_heads": 2, "head_dim": 16, "position_embedding_size": 16},
        "boi_token_id": "<|image>",
        "eoi_token_id": "<image|>",
        "image_token_id": "<|image|>",
        "audio_token_id": "<|audio|>",
        "video_token_id": "<|video|>",
    },
    "processor": "Gemma4Processor",
}
GEMMA_4_TEXT = WINDOWS | {"global_head_dim": 64, "final_logit_softcapping": 30.0}

FAMILIES = {
    "Llama": Family(
        "llama",
        "llama3_1",
        "<|start_header_id|> <|end_header_id|> <|python_tag|>",
        "<|eot_id|> <|eom_id|> <|end_of_text|>",
        bos="<|begin_of_text|>",
    ),
    "Qwen2.5": Family("qwen2", "qwen2_5", **CHATML, text={"tie_word_embeddings": True, "vocab_size": 320}),
    "Qwen3": Family("qwen3", "qwen3", **CHATML, plain=THINK, text={"vocab_size": 320}),
    "Qwen3-MoE": Family("qwen3_moe", "qwen3", **CHATML, plain=THINK, text=EXPERTS | {"num_experts": 4}),
    "Qwen3.5": Family(
        "qwen3_5",
        "qwen3_5_think",
        **CHATML | {"special": "<|im_start|> <|vision_start|> <|vision_end|> <|image_pad|> <|video_pad|>"},
        plain=THINK,
        text={
            "linear_key_head_dim": 32,
            "linear_value_head_dim": 32,
            "linear_num_key_heads": 1,
            "linear_num_value_heads": 2,
            "rope_parameters": {"rope_type": "default", "mrope_section": [2, 1, 1]},
        },
        wrapper={
            "vision_config": {
                "depth": 4,
                "hidden_size": 32,
                "intermediate_size": 32,
                "num_heads": 2,
                "out_hidden_size": 64,
                "num_position_embeddings": 16,
            },
            "image_token_id": "<|image_pad|>",
            "video_token_id": "<|video_pad|>",
            "vision_start_token_id": "<|vision_start|>",
            "vision_end_token_id": "<|vision_end|>",
        },
        processor="Qwen3VLProcessor",
    ),
    "Mistral": Family(
        "mistral", "mistral_7b_v0_3", "[INST] [/INST]", **MISTRAL, text={"sliding_window": None}
    ),
    "Mixtral": Family("mixtral", "mistral", "", **MISTRAL, text={"num_local_experts": 4}),
    "Gemma 2": Family("gemma2", "gemma", "<start_of_turn>", **GEMMA, text=WINDOWS),
    "Gemma 3": Family(
        "gemma3",
        "gemma3",
        "<start_of_turn> <start_of_image> <end_of_image> <image_soft_token>",
        **GEMMA,
        text=WINDOWS,
        wrapper={
            "vision_config": TOWER | {"image_size": 32, "patch_size": 16},
            "mm_tokens_per_image": 4,
            "boi_token_index": "<start_of_image>",
            "eoi_token_index": "<end_of_image>",
            "image_token_index": "<image_soft_token>",
        },
        processor="Gemma3Processor",
    ),
    # As E2B: each layer has an embedding of its own, and the last layers reuse earlier keys and values.
    "Gemma 4": Family(
        "gemma4",
        "gemma4_v5",
        **GEMMA_4,
        text=GEMMA_4_TEXT | {"hidden_size_per_layer_input": 8, "num_kv_shared_layers": 2},
    ),
    "gpt-oss": Family(
        "gpt_oss",
        "gptoss",
        "<|start|> <|message|> <|channel|> <|constrain|> <|end|>",
        "<|return|> <|endoftext|> <|call|>",
        bos="<|startoftext|>",
        pad="<|endoftext|>",
        text=WINDOWS | {"num_local_experts": 4, "num_experts_per_tok": 2, "max_position_embeddings": 131072},
    ),
    "Phi": Family(
        "phi3", "phi4_mini", "<|system|> <|user|> <|assistant|>", "<|endoftext|> <|end|>", pad="<|endoftext|>"
    ),
    "OLMo": Family(
        "olmo3", "olmo3_instruct", "<|im_start|>", "<|endoftext|> <|im_end|>", pad="<|pad|>", text=WINDOWS
    ),
    "DeepSeek-V3": Family(
        "deepseek_v3",
        "deepseekv3_v3",
        "",
        "<｜end▁of▁sentence｜>",
        bos="<｜begin▁of▁sentence｜>",
        plain=f"<｜User｜> <｜Assistant｜> {THINK}",
        text=EXPERTS
        | {"n_routed_experts": 4, "n_group": 2, "topk_group": 1, "first_k_dense_replace": 1}
        | {"kv_lora_rank": 16, "q_lora_rank": 32, "num_key_value_heads": 2}
        | {"qk_rope_head_dim": 16, "head_dim": 16, "qk_nope_head_dim": 32, "v_head_dim": 32},
    ),
    "LFM2": Family(
        "lfm2",
        "lfm2",
        "<|im_start|>",
        "<|im_end|>",
        bos="<|startoftext|>",
        pad="<|pad|>",
        text={"layer_types": ["conv", "full_attention"] * 2, "block_multiple_of": 32},
    ),
    # As 26B-A4B, whose template closes an empty thought in the prompt.
    "Gemma 4 MoE": Family(
        "gemma4",
        "gemma4_v10",
        **GEMMA_4,
        text=GEMMA_4_TEXT
        | {"enable_moe_block": True, "num_experts": 4, "top_k_experts": 2, "moe_intermediate_size": 32}
        | {"hidden_size_per_layer_input": 0, "attention_k_eq_v": True, "num_global_key_value_heads": 1},
    ),
    "Mistral 3": Family(
        "mistral3",
        "mistral_medium_3_5",
        "[INST] [/INST] [SYSTEM_PROMPT] [/SYSTEM_PROMPT] [MODEL_SETTINGS] [/MODEL_SETTINGS] "
        "[THINK] [/THINK] [IMG]",
        **MISTRAL,
        pad="<pad>",
        text={"model_type": "mistral", "sliding_window": None},
        wrapper={
            "vision_config": TOWER | {"model_type": "pixtral", "head_dim": 16, "image_size": 32},
            "image_token_index": "[IMG]",
            "tie_word_embeddings": False,
        },
        processor="PixtralProcessor",
    ),
    "GLM-4.7": Family(
        "glm4_moe",
        "glm4_7",
        "[gMASK] <sop> <|system|> <|assistant|>",
        "<|endoftext|> <|user|> <|observation|>",
        pad="<|endoftext|>",
        plain=THINK,
        text=EXPERTS | {"n_routed_experts": 4},
    ),
    "Command R7B": Family(
        "cohere2",
        "cohere2",
        "<|START_OF_TURN_TOKEN|> <|SYSTEM_TOKEN|> <|USER_TOKEN|> <|CHATBOT_TOKEN|> <|START_RESPONSE|> "
        "<|END_RESPONSE|>",
        "<|END_OF_TURN_TOKEN|>",
        bos="<BOS_TOKEN>",
        pad="<PAD>",
        text=WINDOWS,
    ),
    "Nemotron 3": Family(
        "nemotron_h",
        "nemotron_3_nano",
        **CHATML,
        plain=THINK,
        text=EXPERTS
        | {
            "hybrid_override_pattern": "ME*E",
            "n_routed_experts": 4,
            "moe_shared_expert_intermediate_size": 32,
        }
        | {"mamba_num_heads": 4, "mamba_head_dim": 32, "ssm_state_size": 8, "n_groups": 1, "chunk_size": 16},
    ),
}


def real_template(name):
    return (TEMPLATES / f"{name}.jinja").read_text()


def family_tokenizer(name):
    family = FAMILIES[name]
    special = [*family.special.split(), *family.ends.split(), *filter(None, [family.bos, family.pad])]
    tokenizer = byte_tokenizer(
        special,
        bos_token=family.bos,
        eos_token=family.ends.split()[0],
        pad_token=family.pad,
        chat_template=real_template(family.template),
    )
    tokenizer.add_tokens(family.plain.split())
    return tokenizer


def save_family(folder, name, **text):
    """Save the family's model with random weights, and return its path. `text` changes its settings."""
    import torch
    from transformers import AutoConfig, AutoModelForCausalLM, AutoModelForImageTextToText

    family, tokenizer = FAMILIES[name], family_tokenizer(name)
    ids = {f"{role}_token_id": getattr(tokenizer, f"{role}_token_id") for role in ("bos", "eos", "pad")}
    settings = {"vocab_size": len(tokenizer), **SIZES, **ids, **family.text, **text}
    if settings.get("hidden_size_per_layer_input"):
        settings["vocab_size_per_layer_input"] = settings["vocab_size"]
    if family.wrapper:
        settings = {"text_config": settings} | {
            key: tokenizer.convert_tokens_to_ids(value) if isinstance(value, str) else value
            for key, value in family.wrapper.items()
        }
    torch.manual_seed(0)
    loader = AutoModelForImageTextToText if family.wrapper else AutoModelForCausalLM
    model = loader.from_config(AutoConfig.for_model(family.architecture, **json.loads(json.dumps(settings))))
    model.generation_config.eos_token_id = tokenizer.convert_tokens_to_ids(family.ends.split())
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    if family.processor:
        for file in ("processor_config.json", "preprocessor_config.json"):
            Path(folder, file).write_text(json.dumps({"processor_class": family.processor}))
    return str(folder)

"""The sizes of some well-known models, as their `config.json` files give them."""

import json

DENSE = "hidden_size intermediate_size num_hidden_layers num_attention_heads num_key_value_heads vocab_size"


def _config(kind, sizes, context, **rest):
    given = dict(zip(DENSE.split(), sizes, strict=True))
    return (
        {"model_type": kind, "max_position_embeddings": context, "tie_word_embeddings": False} | given | rest
    )


CONFIGS = {
    "0.5B": _config("qwen2", (896, 4864, 24, 14, 2, 151936), 32768, tie_word_embeddings=True),
    "7B": _config("qwen2", (3584, 18944, 28, 28, 4, 152064), 32768),
    "8B": _config("llama", (4096, 14336, 32, 32, 8, 128256), 131072),
    "32B": _config("qwen2", (5120, 27648, 64, 40, 8, 152064), 32768),
    "70B": _config("llama", (8192, 28672, 80, 64, 8, 128256), 131072),
    "8x7B": _config(
        "mixtral", (4096, 14336, 32, 32, 8, 32000), 32768, num_local_experts=8, num_experts_per_tok=2
    ),
    "30B-A3B": _config(
        "qwen3_moe",
        (2048, 6144, 48, 32, 4, 151936),
        40960,
        head_dim=128,
        num_experts=128,
        num_experts_per_tok=8,
        moe_intermediate_size=768,
    ),
    "671B": _config(
        "deepseek_v3",
        (7168, 18432, 61, 128, 128, 129280),
        163840,
        n_routed_experts=256,
        n_shared_experts=1,
        num_experts_per_tok=8,
        moe_intermediate_size=2048,
        first_k_dense_replace=3,
        kv_lora_rank=512,
        q_lora_rank=1536,
        qk_nope_head_dim=128,
        qk_rope_head_dim=64,
        v_head_dim=128,
    ),
}


def config_folder(parent, name, **changes):
    """A folder that holds nothing but the config."""
    (folder := parent / name).mkdir(exist_ok=True)
    (folder / "config.json").write_text(json.dumps(CONFIGS[name] | changes))
    return str(folder)

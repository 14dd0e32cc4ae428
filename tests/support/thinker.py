"""A tiny Llama for real servers, whose weights are set so that it thinks for 600 tokens and then answers.

Each token decides the next. The template argument `riff` makes it draw evenly from `WORDS` instead.
"""

import json
from itertools import pairwise
from pathlib import Path

CONTEXT = 4000
THOUGHT = [*(f" t{number}" for number in range(596)), " so", " perhaps", " 61", "!!"]
WORDS = [f" w{number}" for number in range(200)]
_ANSWER = ["The", " answer", " is", " 71", ".\n"]
ANSWER = "".join(_ANSWER).strip()
JUDGEMENT = '{"reason":"Right.","score":100}'
"""What it says where a JSON schema rules out its answer."""
_TEMPLATE = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n"
    "{% if riff is defined %}~"
    "{% elif enable_thinking is defined and not enable_thinking %}<think>\n\n</think>\n\n"
    "{% endif %}{% endif %}"
)
_WIDTH = 896


def save_thinker(folder):
    import torch
    from tokenizers import Tokenizer, decoders, models, pre_tokenizers
    from transformers import GenerationConfig, LlamaConfig, LlamaForCausalLM, PreTrainedTokenizerFast

    def spelt(text):
        return text.replace(" ", "Ġ").replace("\n", "Ċ")

    pieces = [
        *sorted(pre_tokenizers.ByteLevel.alphabet()),
        *map(spelt, ["\n\n", *THOUGHT, *WORDS, *_ANSWER, JUDGEMENT]),
    ]
    core = Tokenizer(models.BPE({piece: index for index, piece in enumerate(pieces)}, [("Ċ", "Ċ")]))
    core.pre_tokenizer, core.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    core.add_special_tokens(["<|im_start|>", "<|im_end|>"])
    core.add_tokens(["<think>", "</think>"])
    ids, end = core.get_vocab(), core.token_to_id("<|im_end|>")
    sizes = {
        "hidden_size": _WIDTH,
        "intermediate_size": 32,
        "num_hidden_layers": 1,
        "num_attention_heads": 14,
    }
    model = LlamaForCausalLM(
        LlamaConfig(vocab_size=len(ids), max_position_embeddings=CONTEXT, eos_token_id=end, **sizes)
    )
    script = ["\n", "<think>", *THOUGHT, "</think>", "\n\n", *_ANSWER, "<|im_end|>"]
    with torch.no_grad():
        for name, weights in model.named_parameters():
            weights.fill_("norm" in name)
        embedding, head = model.model.embed_tokens.weight, model.lm_head.weight
        for state, (token, following) in enumerate(pairwise(script)):
            embedding[ids[spelt(token)], state] = head[ids[spelt(following)], state] = 1
        head[ids[JUDGEMENT], : len(script)] = 0.5
        embedding[ids[JUDGEMENT], -2] = head[end, -2] = embedding[ids["~"], -1] = 1
        for rank, word in enumerate(WORDS):  # Slightly unequal, because ties would all pass a top-k.
            embedding[ids[spelt(word)], -1], head[ids[spelt(word)], -1] = 1, 1 - rank / 50_000
    model.generation_config = GenerationConfig(eos_token_id=end, do_sample=True, top_k=20, top_p=0.5)
    model.save_pretrained(folder)
    tokenizer = PreTrainedTokenizerFast(
        tokenizer_object=core, eos_token="<|im_end|>", chat_template=_TEMPLATE
    )
    tokenizer.save_pretrained(folder)
    return str(folder)


def save_gguf(folder, file):
    """Convert a Llama with a byte-level tokenizer for llama.cpp."""
    import gguf
    from transformers import AutoModelForCausalLM, AutoTokenizer

    model, tokenizer = AutoModelForCausalLM.from_pretrained(folder), AutoTokenizer.from_pretrained(folder)
    config, writer = model.config, gguf.GGUFWriter(file, "llama")
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_rope_freq_base(config.rope_parameters["rope_theta"])

    kinds = [gguf.TokenType.NORMAL] * len(tokenizer)
    for index, token in tokenizer.added_tokens_decoder.items():
        kinds[index] = gguf.TokenType.CONTROL if token.special else gguf.TokenType.USER_DEFINED
    merges = json.loads(Path(folder, "tokenizer.json").read_text())["model"]["merges"]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokenizer.convert_ids_to_tokens(list(range(len(tokenizer)))))
    writer.add_token_types(kinds)
    writer.add_token_merges([pair if isinstance(pair, str) else " ".join(pair) for pair in merges])
    writer.add_eos_token_id(tokenizer.eos_token_id)
    writer.add_add_bos_token(False)
    writer.add_chat_template(tokenizer.chat_template)

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    for name, weights in model.float().state_dict().items():
        if "q_proj" in name or "k_proj" in name:  # llama.cpp rotates neighbours, and transformers halves.
            weights = weights.unflatten(0, (-1, 2, config.head_dim // 2)).transpose(1, 2).flatten(0, 2)
        writer.add_tensor(names.get_name(name, try_suffixes=[".weight"]), weights.numpy())
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return str(file)

# NOT RUN. The paper's scale: one epoch of SGD on eight GPUs.
#   torchrun --nproc-per-node 8 -m hdgist_apps train sgd-paper-scale
# The paper's LLaMA 7B has no byte-level tokenizer and no chat tokens, so the nearest Llama that has them stands in.
base: meta-llama/Llama-3.1-8B-Instruct
gist_format: {style: indexed}
sources: [{dataset: sgd-turns}]
pack_tokens: 2048
reconstruction: 0.3
reconstruction_weight: 1
lora_rank: 64
lora_alpha: 128
warmup_steps: 30
precision: bfloat16
gradient_checkpointing: true
save_steps: 100

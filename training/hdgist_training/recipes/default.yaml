# The adapter that ships with hdgist. `steps` fits the run into two hours on two cores.
base: ibm-granite/granite-4.0-350m
revision: bd8a1497065c0d6ba1ef19af6b0d2b14bacf71c2
sources:
  - {dataset: written, epochs: 0.85}
  - {dataset: seal-tools, epochs: 0.8, max_group_tokens: 450}
  - {dataset: acebench, epochs: 0.75, max_group_tokens: 450}
  - {dataset: sgd, epochs: 0.15}
held_out: 0.05
pack_tokens: 900
common_tokens: 20000
learning_rate: 3.0e-4
precision: float32 # bfloat16 is twice as fast on a GPU, or on a CPU with avx512_bf16
compile: true
save_steps: 20
steps: 560

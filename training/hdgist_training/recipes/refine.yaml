# The second of the two runs that make the shipped adapter. Give it --start-from the output of default.yaml.
start_from: default
seed: 2
sources:
  - {dataset: written, topics: [compound, instructions, lacking, lookups, neighbours, numbers, options, services]}
  - {dataset: written, topics: [mcp, shapes], epochs: 0.2}
  - {dataset: sgd, epochs: 0.3}
held_out: 0.05
pack_tokens: 900
distant: 0.25
common_tokens: 20000
learning_rate: 2.0e-4
decay: 0.7
keep_start: 0.5
precision: int8 # with avx512_bf16 or a GPU, bfloat16 is quicker
compile: true
save_steps: 25

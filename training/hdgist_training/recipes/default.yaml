# The adapter that ships with hdgist. The shares fit the run into about 90 minutes on two cores with bfloat16.
base: ibm-granite/granite-4.0-350m
revision: bd8a1497065c0d6ba1ef19af6b0d2b14bacf71c2
sources:
  - {dataset: written, epochs: 0.85}
  - {dataset: seal-tools, epochs: 0.8, max_group_tokens: 450}
  - {dataset: acebench, epochs: 0.75, max_group_tokens: 450}
  - {dataset: sgd, epochs: 0.15}
held_out: 0.05
pack_tokens: 900
compile: true
save_steps: 25
steps: 480

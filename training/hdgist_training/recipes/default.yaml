# The adapter that ships with hdgist.
base: ibm-granite/granite-4.0-350m
revision: bd8a1497065c0d6ba1ef19af6b0d2b14bacf71c2
sources:
  - {dataset: written, epochs: 1}
  - {dataset: seal-tools, epochs: 1, max_group_tokens: 450}
  - {dataset: acebench, epochs: 1, max_group_tokens: 450}
  - {dataset: sgd, epochs: 0.25}
held_out: 0.05
pack_tokens: 1000
compile: true

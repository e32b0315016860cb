# The first of the two runs that make the shipped adapter; refine.yaml is the second.
base: ibm-granite/granite-4.0-350m
revision: bd8a1497065c0d6ba1ef19af6b0d2b14bacf71c2
sources:
  - {dataset: written, topics: [agents, assistants, business, everyday, mcp, parallel, science, shapes], epochs: 1.3}
  - {dataset: seal-tools, epochs: 1.0, max_group_tokens: 450}
  - {dataset: acebench, epochs: 1.0, max_group_tokens: 450}
  - {dataset: sgd, epochs: 0.2}
then:
  - after: 150
    sources:
      - {dataset: written, topics: [documented_everyday, documented_technical, loops, production, relevance, several], epochs: 1.2}
      - {dataset: written, topics: [agents, assistants, business, everyday, mcp, parallel, science, shapes], epochs: 0.7}
      - {dataset: seal-tools, epochs: 1.0, max_group_tokens: 450}
      - {dataset: acebench, epochs: 0.7, max_group_tokens: 450}
      - {dataset: sgd, epochs: 0.15}
held_out: 0.05
pack_tokens: 900
common_tokens: 20000
learning_rate: 2.0e-4
precision: int8 # with avx512_bf16 or a GPU, bfloat16 is quicker
compile: true
save_steps: 25

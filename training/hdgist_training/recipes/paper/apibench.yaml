# Table 2 in small. Each method fills in gist_format, as in apibench-hdgist.
base: HuggingFaceTB/SmolLM2-135M-Instruct
sources: [{dataset: apibench}]
tokens: 500000
pack_tokens: 600
reconstruction: 0.3
reconstruction_weight: 1
learning_rate: 5.0e-4
precision: auto

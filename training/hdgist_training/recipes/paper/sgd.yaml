# Table 1 in small. Each method fills in gist_format: sgd-hdgist, sgd-arg-only, sgd-static-N, sgd-uncompressed.
base: HuggingFaceTB/SmolLM2-135M-Instruct
sources: [{dataset: sgd-turns}]
tokens: 500000
pack_tokens: 600
reconstruction: 0.3
reconstruction_weight: 1
learning_rate: 5.0e-4
precision: auto

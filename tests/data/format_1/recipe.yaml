base: base
sources:
  - {file: logs.jsonl, epochs: 2}
precision: float32
lora_rank: 2
learning_rate: 0.01

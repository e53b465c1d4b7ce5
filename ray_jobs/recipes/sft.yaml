# As for rsft, so that the two compare.
cpu:
  model: HuggingFaceTB/SmolVLM-256M-Instruct
  workers: {count: 1, cpus: 1}
  image_size: 192
  tower_layers: 4
  align_images: 1000
  vision: connector
  lora_rank: 16
  augmentations: 0
  lr: 0.002
  batch_size: 5
  micro_tokens: 1024
  steps: 60
  checkpoint_every: 20
  watch_images: 8
  val_images: 100
  vote_images: 20

# One card of 24 GB or more.
gpu:
  model: Qwen/Qwen2.5-VL-3B-Instruct
  workers: {count: 1, cpus: 1, gpus: 1}
  vision: connector
  lora_rank: 64
  lr: 0.0002
  batch_size: 32
  micro_tokens: 2048

# Sixteen cards of 40 GB, with every weight trained.
paper:
  model: Qwen/Qwen2.5-VL-3B-Instruct
  workers: {count: 16, cpus: 1, gpus: 1}
  vision: unfrozen
  recompute: true
  precision: bfloat16
  balance: {quota: 0.4, target: 1500}
  lr: 0.0001
  batch_size: 64
  epochs: 3

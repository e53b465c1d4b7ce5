# A screen learns to see first, and becomes the tower, whose features are then cached.
cpu:
  model: HuggingFaceTB/SmolVLM-256M-Instruct
  workers: {count: 1}  # one worker takes two cores, and several take one each
  screen: {square: true}
  align_images: 600
  vision: connector
  lora_rank: 16
  augmentations: 0
  crop_share: 0
  lr: 0.002
  batch_size: 12
  rationale_share: 0.2
  look_weight: 10
  opening_weight: 10
  micro_tokens: 1024
  steps: 150
  checkpoint_every: 50
  watch_images: 48
  val_images: 1000
  vote_images: 0

# One card of 16 GB or more. The model's licence, Apache-2.0, allows commercial use.
gpu:
  model: Qwen/Qwen3-VL-2B-Instruct
  workers: {count: 1, cpus: 2, gpus: 1}
  vision: connector
  screen: {epochs: 20}
  lora_rank: 64
  lr: 0.0002
  batch_size: 32
  micro_tokens: auto

# Sixteen cards of 40 GB, with every weight trained. The model is licensed for research only.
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

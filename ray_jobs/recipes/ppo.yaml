# The roles share two cores.
cpu:
  actor: {cpus: 0.5}
  critic: {cpus: 0.5}
  reference: {cpus: 0.5}
  rollout: {cpus: 0.5}
  lora_rank: 8
  lr: 0.0001
  critic_lr: 0.0003
  prompts: 8
  batch_size: 8
  max_tokens: 200
  micro_tokens: 512
  steps: 30
  val_prompts: 32
  val_images: 300
  max_probability_gap: 0.02  # a bfloat16 actor is about 0.005 from the float32 engine
  checkpoint_every: 10

# The roles share one card of 48 GB or more.
gpu:
  actor: {cpus: 1, gpus: 0.25}
  critic: {cpus: 1, gpus: 0.25}
  reference: {cpus: 1, gpus: 0.25}
  rollout: {cpus: 1, gpus: 0.25}
  gpu_share: 0.25
  lora_rank: 32
  recompute: true
  lr: 0.00001
  critic_lr: 0.00009
  prompts: 16
  batch_size: 16
  max_probability_gap: 0.05

paper:
  actor: {count: 4, cpus: 4, gpus: 1}
  critic: {count: 2, cpus: 4, gpus: 1}
  reference: {count: 1, cpus: 2, gpus: 1}
  rollout: {count: 1, cpus: 2, gpus: 1}
  gpu_share: 0.8
  vision: unfrozen
  offload: true
  recompute: true
  balance: {quota: 0.4, target: 1500}
  lr: 0.000001
  critic_lr: 0.000009
  prompts: 16
  batch_size: 16
  micro_tokens: 16384
  max_probability_gap: 0.05

# The roles share two cores: the engine samples on one while the actor learns on the other.
cpu:
  actor: {cpus: 0.5}
  reference: {cpus: 0.5}
  rollout: {cpus: 0.5}
  lora_rank: 8
  lr: 0.0002
  prompts: 3
  rehearsal: 12
  batch_size: 24
  max_tokens: 200
  micro_tokens: 1024
  steps: 30
  val_prompts: 32
  val_images: 300
  max_probability_gap: 0.02  # a bfloat16 actor is about 0.005 from the float32 engine
  checkpoint_every: 10

# The roles share one card of 40 GB or more.
gpu:
  actor: {cpus: 1, gpus: 0.5}
  reference: {cpus: 1, gpus: 0.25}
  rollout: {cpus: 1, gpus: 0.25}
  gpu_share: 0.3
  lora_rank: 32
  recompute: true
  lr: 0.00002
  prompts: 64
  batch_size: 128
  max_probability_gap: 0.05

paper:
  actor: {count: 4, cpus: 4, gpus: 1}
  reference: {count: 2, cpus: 2, gpus: 1}
  rollout: {count: 2, cpus: 2, gpus: 1}
  gpu_share: 0.8
  offload: true
  recompute: true
  lr: 0.000001
  prompts: 64
  batch_size: 128
  micro_tokens: 16384
  max_probability_gap: 0.05

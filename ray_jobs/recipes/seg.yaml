# Sized for under an hour on two cores. Fewer or smaller images take less.
cpu:
  workers: {cpus: 2}
  model:
    backbone: mobilenetv3_large_100
    stages: 4
    frozen_stages: 1
    scales: {ir: 0.5, rgb: 0.5}
    width: 64
    box_width: 256
    detail_width: 16
    mask_convs: 2
    anchor_stride: 8
    proposals: 64
    rois: 32
  size: 448
  tile: 448
  cache_gb: 1
  usual_steps: 2400
  batch_size: 4
  lr: 0.003
  checkpoint_every: 400

gpu:
  workers: {cpus: 4, gpus: 1}
  loaders: 3

paper:
  workers: {cpus: 4, gpus: 1}
  loaders: 3
  method: paper
  size: 512
  tile: 512
  clahe: true
  batch_size: 4
  epochs: 50
  optimiser: adamw
  lr: 0.0002
  backbone_lr_share: 1

cpu:
  workers: {cpus: 2}
  size: 256
  shallow: true
  frozen: [conv1, bn1, layer1]
  epochs: 10

gpu: &gpu
  workers: {cpus: 4, gpus: 1}
  backbone: timm/resnet50.a1_in1k
  size: 320
  enlarge: 5
  epochs: 30
  batch_size: 64
  lr: 0.001
  loaders: 3

paper:
  <<: *gpu
  balance: {quota: 0.4, target: 1500}

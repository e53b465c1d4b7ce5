# Everything but depth, so that all trials share one frozen backbone and its cached features.
lr: {log: [0.0001, 0.05]}
weight_decay: {log: [0.001, 0.3]}
model:
  anchor_scales: [{log: [1.5, 4]}, {log: [4, 10]}]
  anchor_ratios:
    choice:
      - [0.15, 0.4, 1, 2.5, 6.5]
      - [0.25, 1, 4]
      - [0.5, 1, 2]
  roi_size: {integer: [3, 9]}
  # The fusion weights are the softmax of these, with EL's at 0.
  log_prior: {ir: {uniform: [-2, 2]}, rgb: {uniform: [-2, 2]}}
  loss_weights:
    classes: {log: [0.33, 3]}
    boxes: {log: [0.33, 3]}
    masks: {log: [0.33, 3]}
  nms_iou: {uniform: [0.3, 0.7]}
  mask_threshold: {uniform: [0.3, 0.7]}

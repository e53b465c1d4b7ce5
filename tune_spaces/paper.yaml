# Theta of Eq. 8. The paper names these four and gives no ranges.
lr: {log: [0.00001, 0.02]}
model:
  anchor_scales: [{log: [1.5, 4]}, {log: [4, 10]}]
  roi_size: {integer: [5, 14]}
  log_prior: {ir: {uniform: [-2, 2]}, rgb: {uniform: [-2, 2]}}

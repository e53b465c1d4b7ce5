"""Training the fusion Mask R-CNN, in one process or as one of several workers."""

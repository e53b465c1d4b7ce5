"""Where the defects are: registration, the fusion Mask R-CNN, its masks and their scores."""

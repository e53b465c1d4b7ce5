"""`pvdx tune`: searching the settings of the fusion Mask R-CNN with Ray Tune."""

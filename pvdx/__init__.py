"""The domain of module inspection: images, datasets, measurements, findings and reports."""

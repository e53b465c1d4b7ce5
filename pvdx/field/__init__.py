"""What is measured on a module without a model: cells, I-V curves, temperatures, severity."""

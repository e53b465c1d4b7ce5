"""The vision-language model: its families, its packed forward pass and its optimiser."""

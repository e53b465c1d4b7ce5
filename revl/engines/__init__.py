"""Two engines that generate text behind one interface: transformers and vLLM."""

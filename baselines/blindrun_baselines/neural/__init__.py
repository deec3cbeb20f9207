"""Networks, training loops and pretrained transformers for the neural systems. Every module here imports torch."""

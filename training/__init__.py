"""Training for the wdci_ros networks. Inference never imports it."""

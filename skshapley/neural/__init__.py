"""What needs PyTorch: training, and DeepLIFT through arbitrary modules."""

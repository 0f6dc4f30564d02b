"""What is trained here, with PyTorch: FastSHAP's network, the autoencoder and ShapNets."""

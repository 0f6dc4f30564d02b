"""DeepLIFT and DASP: methods that pass through the layers of a network."""

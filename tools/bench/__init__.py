"""Times kjit beside SGLang, plain PyTorch and the card's limit. README.md has the method."""

"""Times kjit beside SGLang and the card's limit. README.md has the method."""

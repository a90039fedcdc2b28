"""The functions that this study's stages run."""

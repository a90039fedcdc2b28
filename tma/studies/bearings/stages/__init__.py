"""The functions that the study's stages run."""

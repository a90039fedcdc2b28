"""`ship_network`: the pretrained network that is distributed with the package."""

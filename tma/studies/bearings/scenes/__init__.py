"""The study `scenes`: several of this package's targets at once, seen as unlabelled bearings among clutter."""

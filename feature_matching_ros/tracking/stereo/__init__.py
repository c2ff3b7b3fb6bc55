"""Depth from a stereo pair, and the checks of that pair."""

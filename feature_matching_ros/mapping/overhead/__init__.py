"""Maps of geo-referenced overhead photos, with landmarks on the ground plane."""

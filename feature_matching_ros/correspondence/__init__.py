"""Which objects two observers both see."""

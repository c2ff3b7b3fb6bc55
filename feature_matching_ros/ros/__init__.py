"""What the nodes share: codecs, camera input, parameters, frames and diagnostics."""

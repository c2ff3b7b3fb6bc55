"""Training a vehicle model from crops and labelled frames."""

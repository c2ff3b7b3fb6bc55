"""The photo map, fixes against it, and the navigation filter."""

"""Pictures of what the nodes found."""

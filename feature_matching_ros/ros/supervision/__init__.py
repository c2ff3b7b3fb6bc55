"""Starting, isolating and stopping the nodes' processes."""

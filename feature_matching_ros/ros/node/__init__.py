"""The base of every node: parameters, inputs, stamps and diagnostics."""

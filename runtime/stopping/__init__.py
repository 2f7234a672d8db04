"""The chain that ends with a run stopped, or with the operators."""

"""What a run starts from: its config, its dataset, and a vector for each name."""

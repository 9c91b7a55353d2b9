"""Fine-tuning and using image models: `python -m paceline.vision --help`. It has no public Python names."""

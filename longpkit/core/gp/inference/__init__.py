"""The posterior of the hyperparameters."""

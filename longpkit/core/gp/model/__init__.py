"""What is assumed: kernels, terms and priors."""

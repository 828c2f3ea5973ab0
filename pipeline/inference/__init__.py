"""Priors, optimiser, moves, sampler, convergence and pools."""

"""The additive model, g(E[y]) = β₀ + Σ fⱼ(xⱼ) + Σ fⱼₖ(xⱼ, xₖ) + …, as ridge regression on binned rows.

Each term is a combination of a few directions with Gaussian priors, whose variances the marginal likelihood chooses.
`fit.py` tells the whole story, and `tables.py` is what it leaves.
"""

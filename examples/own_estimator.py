"""Any regressor with a `coef_` can choose the terms."""

from sklearn.linear_model import OrthogonalMatchingPursuit

import pdejet

data = pdejet.datasets.kdv(1500, noise=0.05)
library = pdejet.Library(terms=["u", "u^2", "u*u_x", "u_xx", "u_xxx"])
result = pdejet.discover(data, library=library, estimator=OrthogonalMatchingPursuit(n_nonzero_coefs=3))
print(result)

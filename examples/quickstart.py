"""Find Burgers' equation in 2,000 samples with 10% noise."""

import pdejet

data = pdejet.datasets.burgers(2000, noise=0.1)
result = pdejet.discover(data)
print(result)

"""Small networks on patches, fitted to the samples and the equation as one least-squares problem."""

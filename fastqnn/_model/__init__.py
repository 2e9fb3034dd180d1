"""A trained model: front end, network and link, and its file. None of it needs scikit-learn."""

"""The scikit-learn estimators: they check input, settle the settings and report."""

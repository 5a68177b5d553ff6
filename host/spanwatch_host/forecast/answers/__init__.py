"""What is asked of a model, and the curves and tables that answer it."""

"""What is stored: the model file, the run folder and scores."""

"""Terminal output, the HTML report and TensorBoard logs. None of them changes a run's results."""

"""The TAMER and COACH families. Each learner holds a batch of independent trials."""

"""Learning from feedback: the static job plan of a study, and interactive sessions."""

"""The learner `function`: a plug-in's own training code, which evo hands Gymnasium environments."""

# The rewards of Tampuu et al. in self-play, from competition to cooperation: rho*won - lost.
#
# Their hits per point, learning from pixels for 12.5M steps. This preset learns from state, which is easier.
#   rho    1     0.5   0     -0.5  -0.75  -1
#   hits   7.15  6.93  4.31  6.20  409.5  654.7
seed: 0

goals:
  rally:
    fitness: hits / (points + 1)
    opponents: [self]

space:
  name: fixed
  signals:
    - won - lost
    - 0.5*won - lost
    - -lost
    - -0.5*won - lost
    - -0.75*won - lost
    - -won - lost

# Nothing is eliminated: all six go to the final evaluation.
search:
  top: 6
  seeds: 1
  rungs: [12_500_000]

finals:
  checkpoints: 1

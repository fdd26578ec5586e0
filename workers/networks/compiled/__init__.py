"""The compiled back end: forward pass, backward pass and Adam in Numba, for any layer sizes.

The dense passes serve any activation and loss. The sparse passes skip inactive ReLU units, and serve
ReLU inference and DQN's Huber update. Both share one parameter layout.
"""

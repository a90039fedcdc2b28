"""The model of a target that manoeuvres all the time, in two or three dimensions, with any measurements.

Its velocity is a first-order Gauss-Markov process. Each channel has white noise with heavy tails, a Gauss-Markov error
and a bias. `problem` holds the measurements and the priors, `kalman` solves the linearised model in a time that is
linear in their number, and `fit` iterates the linearisation and chooses the parameters by their marginal likelihood.
"""

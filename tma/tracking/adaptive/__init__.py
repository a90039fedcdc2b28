"""The estimators that infer the noise and the motion model from the data: `adaptive` and `reconstruction`.

Both sample the posterior of the target's track. `estimators` has the public classes, and `track_fit` the public result.

    model_selection  chooses the model of motion, with `comparison`. `draws` runs it as a smoother or as a filter.
    assumptions      holds what is declared. `sensor_model` and `sensor_positions` describe each sensor's errors.
    measurements     screens the measurements into channels.
    stationary_fix   is the model of a stationary source that is seen from separate stations, with `fix_sampling`.
    continuous       is the model of a target that manoeuvres all the time.
    legs_fit         is the model of a track of legs. `windows` extends it to long tracks, and `heights` to elevations.
    summary          reduces draws to estimates and intervals. `legs` and `sensor_errors` derive further statistics.

The model of legs has these modules, in order of data flow:

    averages     compresses the measurements, and makes them dimensionless.
    prior        defines the motion prior. `noise` defines the sensor error model.
    hypothesis   holds one candidate: its manoeuvres, its track and its noise parameters.
    fit          fits a hypothesis's track, and computes its marginal likelihood ("evidence"). Each iteration runs
                 `kinematics`, `equations` and `factorisation`.
    sampler      runs Markov chains over the hypotheses, with `proposals` and `prior_density`.
    posterior    runs those steps, and returns a sample of tracks ("draws").
    forecast     propagates the draws between the refits of `adaptive`.
"""

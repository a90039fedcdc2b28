"""The names by which plans select the library's classes.

Entries are "module:Class" references, not imports, so that a stage's cache key covers only the code that it selects.
"""

ESTIMATORS = {
    "naive": "tma.tracking.naive:Naive",
    "least_squares": "tma.tracking.batch.least_squares:LeastSquares",
    "posterior": "tma.tracking.posterior.posterior:GridPosterior",
    "ekf": "tma.tracking.filters.gaussian:ExtendedKalmanFilter",
    "imm": "tma.tracking.filters.imm:ImmFilter",
    "fused": "tma.tracking.filters.imm:FusedImm",
    "multi_hypothesis": "tma.tracking.polar_bank.multi_hypothesis:MultiHypothesisTracker",
    "adaptive": "tma.tracking.adaptive.estimators:Adaptive",
    "reconstruction": "tma.tracking.adaptive.estimators:Reconstruction",
    "ukf": "tma.tracking.filters.gaussian:UnscentedKalmanFilter",
    "ckf": "tma.tracking.filters.gaussian:CubatureKalmanFilter",
    "log_polar_ekf": "tma.tracking.filters.gaussian:LogPolarKalmanFilter",
    "modified_polar_ekf": "tma.tracking.filters.gaussian:ModifiedPolarKalmanFilter",
    "shifted_rayleigh": "tma.tracking.filters.gaussian:ShiftedRayleighFilter",
    "range_parameterised": "tma.tracking.filters.bank:RangeParameterisedFilter",
    "particle": "tma.tracking.filters.particle:ParticleFilter",
    "pseudolinear": "tma.tracking.batch.pseudolinear:PseudolinearEstimator",
    "instrumental": "tma.tracking.batch.pseudolinear:InstrumentalVariableEstimator",
    "lenth": "tma.tracking.batch.lenth:LenthEstimator",
    "huber": "tma.tracking.batch.lenth:HuberEstimator",
    "andrews": "tma.tracking.batch.lenth:AndrewsEstimator",
    "switch_hybrid": "tma.tracking.hybrids:SwitchHybrid",
    "tracker_hybrid": "tma.tracking.hybrids:TrackerHybrid",
}

MOTION_MODELS = {
    "constant_velocity": "tma.tracking.models.motion:ConstantVelocity",
    "stationary": "tma.tracking.models.motion:Stationary",
    "coordinated_turn": "tma.tracking.models.motion:CoordinatedTurn",
}

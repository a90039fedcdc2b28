# The meaning of each code of a `Refusal`, by topic. A test compares the codes with those in the source.
Files:
  already-exists: A file that the command would create exists, and is never overwritten.
  empty-file: The file has no content, or no usable rows.
  no-files: No input file was given.
  no-plans: The directory has no .yaml file.
  overwrites-data: The output path is an existing file that this command did not write.
  overwrites-input: The output path is one of the input files.
  too-large: A file, a sweep, a tuning grid or a count exceeds the limit that the message states.
  unknown-format: A file's suffix or content is not that of a supported format.
  unreadable: The file does not exist or cannot be read.
  unwritable: The output path cannot be written.
Values and options:
  bad-option: An option's value is malformed, or two options exclude each other.
  bad-spelling: A name or a string does not have the required pattern.
  conflicting-keys: Two keys that exclude each other are both set.
  missing-key: A required key or argument is absent.
  not-a-number: A column of a `Recording` is not numeric.
  out-of-range: A number or the length of a list is outside its limits.
  unknown-key: The key or setting does not exist here.
  unknown-value: The value is not one of the allowed choices.
  wrong-shape: The columns of a `Recording` are not one-dimensional arrays of equal length.
  wrong-size: The estimates do not have one row for each scored row.
  wrong-type: The value has another type than the required one.
Reading recordings:
  ambiguous-column: Several columns could have one role. Choose with `--column`.
  bad-cell: A table's cell cannot be parsed as its column's type, or its date order is ambiguous.
  bad-record: A line of a REP or DSF file has a missing or malformed field.
  bad-time: A time or period cannot be parsed, is affected by a clock change, or is required and absent.
  conflicting-fixes: A platform has two distant positions at one time, or a station has two positions.
  magnetic-bearings: The bearings are magnetic, and `--variation-deg` was not given.
  missing-column: A required column is absent, such as the time, a coordinate, or the heading for relative bearings.
  mixed-frames: The files or columns have coordinate systems or clocks that cannot be combined.
  no-header: The table has no header that names the required columns.
  not-csv: The file is not valid CSV.
  not-gpx: The file is not valid GPX.
  not-text: The file is not text in a supported encoding.
  ragged-row: A row has another number of cells than the header.
  unknown-column: "`--column` names a role that does not exist."
  unknown-unit: A column's unit is unknown or ambiguous. State it with `--column ROLE=HEADING:UNIT`.
Solving recordings:
  ambiguous-label: The files have several contacts. Choose with `--label`, or use `--each-label`.
  ambiguous-ownship: Several tracks could be ownship's. Choose with `--ownship`.
  ambiguous-sensor: The files have several sensors. Choose with `--sensor`.
  ambiguous-truth: Several tracks could be the truth. Choose with `--truth`.
  no-cuts: No bearing with a known sensor position remains after the selection.
  no-place: REP or GeoJSON output was requested for a recording that has no latitude and longitude.
  no-truth: A calibration or a plan's recording needs the target's true positions, and has none.
  too-few-bearings: No sensor has enough bearings for a calibration.
  too-many-detections: One scan has more unlabelled bearings than the tracker's limit.
  unknown-label: No bearing has the label that `--label` names.
  unknown-ownship: No bearing is from the platform that `--ownship` names.
  unknown-sensor: An option names a sensor that has no bearings.
  unknown-track: The files have no positions for a platform, a station or the truth.
Plan files:
  bad-seeds: "`seeds` names something that has no seed, or a hybrid's inputs have different seeds."
  bad-sweep: A path in `sweep` is invalid, or names a setting that cannot be swept.
  bad-tuning: An entry of `tuning` has an invalid criterion, or a setting that cannot be tuned.
  circular-reference: Plans, ranges, gates or estimators refer to each other in a cycle.
  duplicate-id: Two plans in the workspace have the same `id`.
  name-clash: A name is used twice, or is reserved.
  not-a-mapping: The top level of the YAML file is not a mapping.
  not-finite: A number is infinite or NaN, or an alias refers to an incomplete anchor.
  not-utf-8: The YAML file has another encoding.
  not-yaml: The file has a YAML syntax error, or an unsupported construct such as a tag.
  outside-workspace: A file or a parent record is outside the workspace.
  repeated-key: A mapping has the same key twice.
  unknown-reference: A name refers to no plan, split, model, estimator, gate or other item of the required type.
Data:
  cannot-pin: "`tma pin` cannot insert the digests without changing other settings."
  digest-mismatch: The generated data differ from the pinned digest. If that is intended, run `tma pin --update`.
  disk-space: The plan's data need more disk space than is free.
  file-changed: A data file is missing, or differs from its pinned digest.
  g0-failed: The self-test G0 did not pass, so nothing is trained.
  missing-extra: The package that has the problem's data is not installed.
  missing-pin: A split or a data file has no digest. Run `tma pin`.
  range-reversed: A prior of `GridPosterior` has its lower limit above its upper limit.
  ranges-impossible: The problem's settings contradict each other, or no scenario satisfies them.
  ranges-reserved: The ranges belong to another iteration.
  ranges-reversed: A pair of limits has the lower above the upper.
  ranges-unobservable: The problem's geometry and sensors cannot determine the range.
  seed-reserved: The seed belongs to another iteration.
  ship-reused: Splits with different roles could draw the same ship.
  wrong-role: The split's role does not permit this use, such as tuning or debugging on a test split.
Networks:
  feature-set-mismatch: A model needs another `feature_set` than the plan's.
  interval-mismatch: A network needs another interval between rows than the data have.
  keras-backend: The process imported Keras with a backend other than TensorFlow.
  missing-parent: A model's settings need a `parent`, and it has none.
  mlp-bucketing: An MLP has `length_bucketing`, which it cannot use.
  parent-mismatch: A model's settings are incompatible with its parent's.
  scope-mismatch: The saved optimiser state is for another `train_scope`.
  weights-mismatch: A parent's weights differ from `weights_sha256`.
  window-too-short: A scenario may have more rows than the network's window.
Estimators:
  bad-model: A measurement or motion model is invalid, does not compile, or does not suit the filter or the problem.
  bad-python: A user's Python file, or one that it imports, cannot be parsed.
  needs-training: The estimator must be trained or composed from others, which requires a plan.
  no-uncertainty: A hybrid needs a range standard deviation, and the network's head has none.
  not-causal: An estimator or a network uses later measurements, where it must not or declares that it does not.
  outside-training: The observations are outside the trained model's domain.
  unknown-conditions: The recorded network has no training domain to compare a recording with, or cannot run outside a plan.
  unknown-estimator: No kind has this name, or the record has no such model or fitted estimator.
  unread-measurements: The observations have sensors, measurements or heights that the estimator does not use.
Gates and scoring:
  bad-gate: A gate's check is incomplete, or the gate has no deciding check.
  gate-fixed: The plan overrides a setting that the gate fixes.
  gate-unanswerable: The split's problem lacks a measure, point or slice that the gate needs.
  missing-role: The gate needs an estimator in a role that the plan does not assign.
  scoring-unanswerable: No split can be scored as `scoring` or `memory` requests.
  too-few-turns: Too few scenarios have a turn for the memory probe.
Test splits:
  double-spend: A test split was spent twice, for example on two branches, or its spend file is invalid.
  gate-decided: The gate has already given its final verdict on these estimators.
  no-registry: The workspace has no `registry/` in which to log the use of a test split.
  recording-reused: One recording is in splits with different roles.
  rescore-too-small: A second test after an inconclusive verdict needs a larger split than the first.
  several-tests: The plan has more than one test split for a problem.
  test-seen: The test split's data have already been trained on, scored or shown.
  test-spent: The test split has already been used by another experiment, or with other inputs.
Records:
  broken-provenance: An output cannot be traced back to the pinned data or to its parent's weights.
  file-not-held: The record has only the digest of a file, which is now missing or different.
  foreign-code: The command would run a record's code that is not this workspace's own, or files that the record cannot verify.
  inside-record: The output path is inside a record, which must not change.
  not-a-record: The path is not a record's directory.
  not-recorded: The record does not have the requested measure.
  other-study: The command does not support the record's or the plan's study, or the records are of different studies.
  record-damaged: A file of the record is missing, invalid or different from its digest.
  record-too-new: A later version of tma wrote the record.
  unpaired-cells: The two cells do not vary the same settings, or do not share their scenarios.
Clusters and CI:
  bad-branch: Git cannot create a branch that the run must push to.
  code-differs: A Dask worker has other code or libraries than the client.
  no-address: "`--scheduler` has an empty address."
  no-dask: "`--scheduler` needs the extra `cluster`, which is not installed."
  store-not-shared: A Dask worker cannot access the workspace's store.
  unknown-branch: The branch is not named `train/<id>`, or its name is invalid.

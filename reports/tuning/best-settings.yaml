format: 1
settings:
- task: synthetic
  method: mt
  parameters:
    estimator: null
    alpha: 0.4603308567517588
    beta: null
    n_iter: 15
    initial_step: pretraining
    omega_learner: 3.870052620170165
    omega_master: 0.6414903226525066
    weighting: pooled
    learner_weights: infeasible
    warm_start: true
    pairs: all
    n_copies: 14
    n_random_rows: 293
    master_loss: mse
    learner_loss: mse
    use_probabilities: true
    feedback: 0.0
    solver: auto
    time_limit: 60.0
    keep: last
    scaling: standard
    hidden:
    - 64
    - 64
    activation: relu
    learning_rate: 0.01195880928759432
    weight_decay: 0.0
    batch_size: 256
    max_epochs: 8
    patience: 10
    min_delta: 0.0001
    min_delta_units: standardised
- task: synthetic
  method: sbr
  parameters:
    penalty: null
    dual_rate: 0.008628565367053082
    per_constraint: false
    n_copies: 15
    n_random_rows: 0
    pairs: group
    violation_weight: 35.00285796976148
    hidden:
    - 64
    - 64
    activation: relu
    learning_rate: 0.008615378951689486
    weight_decay: 0.006383454041080711
    batch_size: 128
    max_epochs: 1000
    patience: 51
    validation_fraction: 0.2
- task: restaurants
  method: mt
  parameters:
    estimator: null
    alpha: 0.10147132841533109
    beta: null
    n_iter: 18
    initial_step: projection
    omega_learner: 2.692299893992895
    omega_master: 0.08765473843884528
    weighting: pooled
    learner_weights: infeasible
    warm_start: true
    pairs: group
    n_copies: 5
    n_random_rows: 0
    master_loss: cross_entropy
    learner_loss: cross_entropy
    use_probabilities: true
    feedback: 0.0
    solver: auto
    time_limit: 60.0
    keep: best
    scaling: standard
    hidden:
    - 64
    - 64
    activation: silu
    learning_rate: 0.002420531634219933
    weight_decay: 0.0
    batch_size: 64
    max_epochs: 21
    patience: 10
    min_delta: 0.0001
    min_delta_units: standardised
- task: restaurants
  method: sbr
  parameters:
    penalty: 0.618188206267807
    dual_rate: 1.0
    per_constraint: false
    n_copies: 7
    n_random_rows: 31
    pairs: group
    violation_weight: 7.8337798779887855
    hidden:
    - 128
    - 128
    activation: tanh
    learning_rate: 0.003675815060944601
    weight_decay: 0.006972630850622959
    batch_size: 64
    max_epochs: 1000
    patience: 84
    validation_fraction: 0.2
- task: puzzles-partial
  method: mt
  parameters:
    estimator: null
    alpha: 0.4897135316634731
    beta: 0.5418760785748071
    n_iter: 15
    initial_step: projection
    omega_learner: 21.28381715295281
    omega_master: 0.06804033466212014
    weighting: pooled
    learner_weights: infeasible
    warm_start: false
    pairs: ground
    n_copies: 3
    n_random_rows: 30
    master_loss: mae
    learner_loss: mae
    use_probabilities: true
    feedback: 0.0
    solver: auto
    time_limit: 60.0
    keep: last
    scaling: standard
    hidden:
    - 64
    - 64
    activation: silu
    learning_rate: 0.0025681056559902003
    weight_decay: 0.007285824157389599
    batch_size: 128
    max_epochs: 37
    patience: 10
    min_delta: 0.0001
    min_delta_units: standardised
- task: puzzles-partial
  method: sbr
  parameters:
    penalty: null
    dual_rate: 0.027170610383627433
    per_constraint: false
    n_copies: 4
    n_random_rows: 23
    pairs: group
    violation_weight: 3.5737908533532097
    hidden:
    - 64
    - 64
    activation: tanh
    learning_rate: 0.0015134621986903154
    weight_decay: 0.02224480001455158
    batch_size: 64
    max_epochs: 1000
    patience: 30
    validation_fraction: 0.2
- task: puzzles-full
  method: mt
  parameters:
    estimator: null
    alpha: 0.0354010427105418
    beta: 0.9389166933640353
    n_iter: 19
    initial_step: projection
    omega_learner: 0.4849007477306583
    omega_master: 0.430182856529143
    weighting: pooled
    learner_weights: infeasible
    warm_start: false
    pairs: ground
    n_copies: 3
    n_random_rows: 186
    master_loss: mse
    learner_loss: mse
    use_probabilities: true
    feedback: 0.0
    solver: auto
    time_limit: 60.0
    keep: last
    scaling: standard
    hidden:
    - 64
    - 64
    activation: silu
    learning_rate: 0.008712033658637005
    weight_decay: 0.0010090452553077325
    batch_size: 128
    max_epochs: 24
    patience: 10
    min_delta: 0.0001
    min_delta_units: standardised
- task: puzzles-full
  method: sbr
  parameters:
    penalty: null
    dual_rate: 2.6779819390214556
    per_constraint: true
    n_copies: 3
    n_random_rows: 0
    pairs: all
    violation_weight: 39.83695949574861
    hidden:
    - 32
    - 32
    activation: silu
    learning_rate: 0.006170842739416503
    weight_decay: 0.2031683491718692
    batch_size: 128
    max_epochs: 1000
    patience: 62
    validation_fraction: 0.2
- task: cars-partial
  method: mt
  parameters:
    estimator: null
    alpha: 4.607819792854851
    beta: null
    n_iter: 11
    initial_step: projection
    omega_learner: 8.68902170258929
    omega_master: 2.2158564317756735
    weighting: split
    learner_weights: infeasible
    warm_start: true
    pairs: group
    n_copies: 16
    n_random_rows: 0
    master_loss: mse
    learner_loss: mse
    use_probabilities: true
    feedback: 0.0
    solver: auto
    time_limit: 60.0
    keep: best
    scaling: standard
    hidden:
    - 32
    - 32
    activation: tanh
    learning_rate: 0.006197192298927766
    weight_decay: 0.0004921409259849378
    batch_size: 256
    max_epochs: 23
    patience: 10
    min_delta: 0.0001
    min_delta_units: standardised
- task: cars-partial
  method: sbr
  parameters:
    penalty: null
    dual_rate: 0.025679961948564613
    per_constraint: false
    n_copies: 22
    n_random_rows: 0
    pairs: all
    violation_weight: 99.83976886067855
    hidden:
    - 64
    - 64
    - 64
    activation: silu
    learning_rate: 0.004577465275607533
    weight_decay: 0.0007805637762348018
    batch_size: 64
    max_epochs: 1000
    patience: 65
    validation_fraction: 0.2
- task: cars-full
  method: mt
  parameters:
    estimator: null
    alpha: 4.270702839840049
    beta: null
    n_iter: 6
    initial_step: pretraining
    omega_learner: 22.078082007269707
    omega_master: 0.514476304245823
    weighting: split
    learner_weights: infeasible
    warm_start: false
    pairs: all
    n_copies: 12
    n_random_rows: 37
    master_loss: mse
    learner_loss: mse
    use_probabilities: true
    feedback: 0.0
    solver: auto
    time_limit: 60.0
    keep: last
    scaling: standard
    hidden:
    - 64
    - 64
    - 64
    activation: silu
    learning_rate: 0.0004008497148656282
    weight_decay: 0.0
    batch_size: 128
    max_epochs: 8
    patience: 10
    min_delta: 0.0001
    min_delta_units: standardised
- task: cars-full
  method: sbr
  parameters:
    penalty: null
    dual_rate: 2.618448683298314
    per_constraint: false
    n_copies: 17
    n_random_rows: 276
    pairs: all
    violation_weight: 54.187607857480714
    hidden:
    - 64
    - 64
    - 64
    activation: silu
    learning_rate: 0.014624579073847198
    weight_decay: 0.0004152510299238304
    batch_size: 64
    max_epochs: 1000
    patience: 88
    validation_fraction: 0.2

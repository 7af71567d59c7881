format: 1
settings:
- task: synthetic
  method: mt
  parameters:
    estimator: null
    alpha: 0.03
    beta: null
    n_iter: 12
    initial_step: pretraining
    omega_learner: 1.0
    omega_master: 1.0
    weighting: pooled
    learner_weights: all
    warm_start: true
    pairs: group
    n_copies: 15
    n_random_rows: 0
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
    learning_rate: 0.005
    weight_decay: 0.1
    batch_size: 64
    max_epochs: 5
    patience: 10
    min_delta: 0.0001
    min_delta_units: standardised
    inputs: robust
    validation_fraction: 0.2
    cosine_decay: true
- task: synthetic
  method: sbr
  parameters:
    penalty: null
    dual_rate: 1.0
    per_constraint: false
    n_copies: 15
    n_random_rows: 0
    pairs: group
    violation_weight: 10.0
    hidden:
    - 64
    - 64
    activation: relu
    learning_rate: 0.005
    weight_decay: 0.3
    batch_size: 64
    max_epochs: 1000
    patience: 50
    validation_fraction: 0.2
    inputs: robust
    n_settling: 300
- task: restaurants
  method: mt
  parameters:
    estimator: null
    alpha: 0.03
    beta: null
    n_iter: 12
    initial_step: pretraining
    omega_learner: 1.0
    omega_master: 1.0
    weighting: pooled
    learner_weights: all
    warm_start: true
    pairs: group
    n_copies: 5
    n_random_rows: 0
    master_loss: mse
    learner_loss: cross_entropy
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
    learning_rate: 0.005
    weight_decay: 0.1
    batch_size: 64
    max_epochs: 5
    patience: 10
    min_delta: 0.0001
    min_delta_units: standardised
    inputs: robust
    validation_fraction: 0.2
    cosine_decay: true
- task: restaurants
  method: sbr
  parameters:
    penalty: null
    dual_rate: 0.03009313410448251
    per_constraint: true
    n_copies: 2
    n_random_rows: 0
    pairs: all
    violation_weight: 10.335187952230047
    hidden:
    - 32
    - 32
    activation: tanh
    learning_rate: 0.0031296531791839073
    weight_decay: 0.00013165942919335716
    batch_size: 256
    max_epochs: 1000
    patience: 28
    validation_fraction: 0.2
    inputs: robust
    n_settling: 300
- task: puzzles-partial
  method: mt
  parameters:
    estimator: null
    alpha: 0.14258324807991912
    beta: 0.9669615709687712
    n_iter: 19
    initial_step: pretraining
    omega_learner: 0.37020445157753556
    omega_master: 1.4003219203904929
    weighting: split
    learner_weights: all
    warm_start: true
    pairs: ground
    n_copies: 2
    n_random_rows: 20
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
    learning_rate: 0.0010127495567466332
    weight_decay: 0.29364882964363953
    batch_size: 64
    max_epochs: 6
    patience: 10
    min_delta: 0.0001
    min_delta_units: standardised
    inputs: robust
    validation_fraction: 0.2
    cosine_decay: false
- task: puzzles-partial
  method: sbr
  parameters:
    penalty: null
    dual_rate: 2.618448683298314
    per_constraint: false
    n_copies: 4
    n_random_rows: 0
    pairs: all
    violation_weight: 1.2703253486790742
    hidden:
    - 128
    - 128
    activation: tanh
    learning_rate: 0.0005328181781765601
    weight_decay: 0.0007169808746113722
    batch_size: 64
    max_epochs: 1000
    patience: 25
    validation_fraction: 0.2
    inputs: curves
    n_settling: 300
- task: puzzles-full
  method: mt
  parameters:
    estimator: null
    alpha: 0.008193880734576095
    beta: null
    n_iter: 7
    initial_step: projection
    omega_learner: 7.981304920000428
    omega_master: 1.9909968187729
    weighting: pooled
    learner_weights: infeasible
    warm_start: true
    pairs: group
    n_copies: 4
    n_random_rows: 26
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
    learning_rate: 0.005691192708709498
    weight_decay: 0.21821516719523415
    batch_size: 64
    max_epochs: 4
    patience: 10
    min_delta: 0.0001
    min_delta_units: standardised
    inputs: robust
    validation_fraction: 0.2
    cosine_decay: true
- task: puzzles-full
  method: sbr
  parameters:
    penalty: null
    dual_rate: 2.618448683298314
    per_constraint: false
    n_copies: 4
    n_random_rows: 0
    pairs: all
    violation_weight: 1.2703253486790742
    hidden:
    - 128
    - 128
    activation: tanh
    learning_rate: 0.0005328181781765601
    weight_decay: 0.0007169808746113722
    batch_size: 64
    max_epochs: 1000
    patience: 25
    validation_fraction: 0.2
    inputs: curves
    n_settling: 300
- task: cars-partial
  method: mt
  parameters:
    estimator: null
    alpha: 0.03
    beta: null
    n_iter: 12
    initial_step: pretraining
    omega_learner: 1.0
    omega_master: 1.0
    weighting: pooled
    learner_weights: all
    warm_start: true
    pairs: group
    n_copies: 15
    n_random_rows: 0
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
    learning_rate: 0.005
    weight_decay: 0.1
    batch_size: 64
    max_epochs: 5
    patience: 10
    min_delta: 0.0001
    min_delta_units: standardised
    inputs: robust
    validation_fraction: 0.2
    cosine_decay: true
- task: cars-partial
  method: sbr
  parameters:
    penalty: null
    dual_rate: 1.0
    per_constraint: false
    n_copies: 15
    n_random_rows: 0
    pairs: group
    violation_weight: 10.0
    hidden:
    - 64
    - 64
    activation: relu
    learning_rate: 0.005
    weight_decay: 0.3
    batch_size: 64
    max_epochs: 1000
    patience: 50
    validation_fraction: 0.2
    inputs: robust
    n_settling: 300
- task: cars-full
  method: mt
  parameters:
    estimator: null
    alpha: 0.03
    beta: null
    n_iter: 12
    initial_step: pretraining
    omega_learner: 1.0
    omega_master: 1.0
    weighting: pooled
    learner_weights: all
    warm_start: true
    pairs: group
    n_copies: 15
    n_random_rows: 0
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
    learning_rate: 0.005
    weight_decay: 0.1
    batch_size: 64
    max_epochs: 5
    patience: 10
    min_delta: 0.0001
    min_delta_units: standardised
    inputs: robust
    validation_fraction: 0.2
    cosine_decay: true
- task: cars-full
  method: sbr
  parameters:
    penalty: null
    dual_rate: 0.008912783675159122
    per_constraint: false
    n_copies: 19
    n_random_rows: 80
    pairs: all
    violation_weight: 76.99746719955935
    hidden:
    - 64
    - 64
    - 64
    activation: tanh
    learning_rate: 0.0006339087740920048
    weight_decay: 0.016352047378956524
    batch_size: 128
    max_epochs: 1000
    patience: 45
    validation_fraction: 0.2
    inputs: robust
    n_settling: 300

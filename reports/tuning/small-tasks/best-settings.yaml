format: 1
settings:
- task: cars-partial
  method: mt
  parameters:
    estimator: null
    alpha: 0.5742290033978434
    beta: null
    n_iter: 12
    initial_step: projection
    omega_learner: 3.7456404273337105
    omega_master: 0.08745793960378465
    weighting: pooled
    learner_weights: all
    warm_start: false
    pairs: all
    n_copies: 11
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
    - 64
    activation: silu
    learning_rate: 0.004273529320152668
    weight_decay: 0.0
    batch_size: 128
    max_epochs: 24
    patience: 10
    min_delta: 0.0001
    min_delta_units: standardised
- task: cars-partial
  method: sbr
  parameters:
    penalty: null
    dual_rate: 2.4995241147740415
    per_constraint: false
    n_copies: 11
    n_random_rows: 0
    pairs: all
    violation_weight: 1.6183718005855832
    hidden:
    - 128
    - 128
    activation: relu
    learning_rate: 0.002418499488701165
    weight_decay: 0.13877251942363827
    batch_size: 64
    max_epochs: 1000
    patience: 96
    validation_fraction: 0.2
- task: restaurants
  method: mt
  parameters:
    estimator: null
    alpha: 0.21530353755468618
    beta: null
    n_iter: 5
    initial_step: projection
    omega_learner: 3.6731076589212392
    omega_master: 2.763410413029176
    weighting: pooled
    learner_weights: all
    warm_start: true
    pairs: group
    n_copies: 2
    n_random_rows: 0
    master_loss: cross_entropy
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
    activation: tanh
    learning_rate: 0.0012745848290347892
    weight_decay: 0.2409112076367518
    batch_size: 64
    max_epochs: 8
    patience: 10
    min_delta: 0.0001
    min_delta_units: standardised
- task: restaurants
  method: sbr
  parameters:
    penalty: null
    dual_rate: 0.11738322240762968
    per_constraint: true
    n_copies: 3
    n_random_rows: 0
    pairs: all
    violation_weight: 5.8981493783272585
    hidden:
    - 128
    - 128
    activation: tanh
    learning_rate: 0.0033317660522683133
    weight_decay: 0.033685677792457444
    batch_size: 256
    max_epochs: 1000
    patience: 64
    validation_fraction: 0.2
- task: puzzles-partial
  method: mt
  parameters:
    estimator: null
    alpha: 2.8698758267712896
    beta: 0.09117014603139008
    n_iter: 13
    initial_step: projection
    omega_learner: 1.4784248877213535
    omega_master: 0.13170572489560545
    weighting: split
    learner_weights: infeasible
    warm_start: true
    pairs: all
    n_copies: 2
    n_random_rows: 0
    master_loss: mse
    learner_loss: mae
    use_probabilities: true
    feedback: 0.0
    solver: auto
    time_limit: 60.0
    keep: best
    scaling: standard
    hidden:
    - 64
    - 64
    - 64
    activation: tanh
    learning_rate: 0.006181228346672615
    weight_decay: 0.0018724131926853515
    batch_size: 256
    max_epochs: 34
    patience: 10
    min_delta: 0.0001
    min_delta_units: standardised
- task: puzzles-partial
  method: sbr
  parameters:
    penalty: null
    dual_rate: 1.0
    per_constraint: false
    n_copies: 3
    n_random_rows: 465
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
